"""The generated parts of the manual. Each lies between a pair of comments; the prose around is kept."""

import re
from pathlib import Path

from tools.benchmark import probe_tables, tables
from tools.benchmark.chart import chart
from tools.benchmark.contenders import OURS
from tools.benchmark.results import Json, dumps
from tools.benchmark.summary import lines_of

DOCS = Path(__file__).parents[2] / "docs"
SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
ALSO_SHOWN = (
    "matmul 4096^3 float16",
    "matmul 4096^3 float16, fast",
    "linear 4096^3 float16",
    "int4 linear, one row, 4096 to 14336",
    "ResNet-18, batch 32",
    "MobileNetV2, batch 32",
)


def _run(record: Json) -> str:
    command = f"```sh\npython -m tools.benchmark {record['command']}\n```"
    return f"{command}\n\nHost: {record['host']}. Seed: {record['seed']}.\n\n{tables.versions(record)}"


def generated_files(record: Json) -> dict[str, str]:
    lines = lines_of(record).values()
    headline = [line for line in lines if line.row["group"] in ("headline", "onnx")]
    gpu = record["contenders"][OURS]["version"].partition(" on ")[2]
    sections = {
        "headline": tables.times(headline + [line for line in lines if line.name in ALSO_SHOWN]),
        "summary": tables.summary(record),
        "lost": tables.losses(record),
        "exports": tables.exports(record),
        "other": tables.other_figures(record),
        "run": _run(record),
    } | {make.__name__: make(record) for make in probe_tables.TABLES}

    def filled(page: Path) -> str:
        return SECTION.sub(lambda found: f"{found[1]}{sections[found[2]]}\n{found[3]}", page.read_text("utf-8"))

    return {page.name: filled(page) for page in DOCS.glob("*.md")} | {
        "performance.svg": chart(headline, f"Float32 speed on {gpu}, as a multiple of the best portable peer's"),
        "performance.json": dumps(record),
    }


def write_docs(record: Json) -> None:
    for name, text in generated_files(record).items():
        (DOCS / name).write_text(text, "utf-8")
