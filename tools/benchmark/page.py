"""The generated parts of docs/performance.md. Each lies between a pair of comments; the prose around is kept."""

import re
from pathlib import Path

from tools.benchmark import tables
from tools.benchmark.chart import chart
from tools.benchmark.contenders import OURS
from tools.benchmark.results import Json, dumps
from tools.benchmark.summary import lines_of

DOCS = Path(__file__).parents[2] / "docs"
SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _run(record: Json) -> str:
    command = f"```sh\npython -m tools.benchmark {record['command']}\n```"
    return f"{command}\n\nHost: {record['host']}. Seed: {record['seed']}.\n\n{tables.versions(record)}"


def generated_files(record: Json, page: str) -> dict[str, str]:
    lines = lines_of(record).values()
    headline = [line for line in lines if line.row["group"] in ("headline", "onnx")]
    extra = [line for line in lines if line.row["group"] == "extra"]
    gpu = record["contenders"][OURS]["version"].partition(" on ")[2]
    sections = {
        "headline": tables.times(headline + extra),
        "summary": tables.summary(record),
        "lost": tables.losses(record),
        "exports": tables.exports(record),
        "other": tables.other_figures(record),
        "run": _run(record),
    }
    return {
        "performance.md": SECTION.sub(lambda found: f"{found[1]}{sections[found[2]]}\n{found[3]}", page),
        "performance.svg": chart(headline, f"Float32 speed on {gpu}, as a multiple of the best portable peer's"),
        "performance.json": dumps(record),
    }


def write_docs(record: Json) -> None:
    for name, text in generated_files(record, (DOCS / "performance.md").read_text("utf-8")).items():
        (DOCS / name).write_text(text, "utf-8")
