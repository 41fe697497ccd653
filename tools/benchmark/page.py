"""The generated parts of docs/performance.md. Each lies between a pair of comments; the prose around is kept."""

import math
import re
from pathlib import Path

from tools.benchmark import tables
from tools.benchmark.chart import chart
from tools.benchmark.contenders import OURS
from tools.benchmark.results import Json, dumps, load
from tools.benchmark.summary import lines_of
from tools.benchmark.targets import NOISE, headline_verdicts

DOCS = Path(__file__).parents[2] / "docs"
# A shorter run on the GPU that the targets were set for.
H100_RECORD = DOCS / "performance-h100.json"
SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _command(record: Json) -> str:
    return f"```sh\npython -m tools.benchmark {record['command']}\n```"


def generated_files(record: Json, page: str) -> dict[str, str]:
    lines = list(lines_of(record).values())
    headline = [line for line in lines if line.row["group"] in ("headline", "onnx")]
    extra = [line for line in lines if line.row["group"] == "extra"]
    sweep = [line for line in lines if line.row["group"] in ("drawn", "ops") and not math.isnan(line.peer)]
    lost = sorted((line for line in sweep if line.speedup < 1 / NOISE), key=lambda line: line.speedup)
    gpu = record["contenders"][OURS]["version"].partition(" on ")[2]
    h100 = load(H100_RECORD)
    sections = {
        "run": f"{_command(record)}\n\nHost: {record['host']}. Seed: {record['seed']}.\n\n{tables.versions(record)}",
        "headline": tables.times(headline + extra),
        "targets": tables.targets(record),
        "classes": tables.classes(record),
        "lost": tables.times(lost) if lost else "None.",
        "rest": tables.times(line for line in sweep if line not in lost),
        "h100": f"{_command(h100)}\n\n{tables.targets(h100, judge=headline_verdicts)}",
        "other": tables.other_figures(record),
    }
    return {
        "performance.md": SECTION.sub(lambda found: f"{found[1]}{sections[found[2]]}\n{found[3]}", page),
        "performance.svg": chart(headline, f"Float32 speed on {gpu}, as a multiple of the best portable peer's"),
        "performance.json": dumps(record),
    }


def write_docs(record: Json) -> None:
    for name, text in generated_files(record, (DOCS / "performance.md").read_text("utf-8")).items():
        (DOCS / name).write_text(text, "utf-8")
