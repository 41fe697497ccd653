"""The headline rows as an SVG bar chart."""

import math
from collections.abc import Sequence
from html import escape

from tools.benchmark.contenders import CONTENDERS, OURS
from tools.benchmark.summary import Line, known

COLOURS = {OURS: "#0b6bcb", "ort": "#e08a1e", "ncnn": "#3d9970", "tinygrad": "#a463b5", "pytorch": "#b4b9bf"}
WIDTH, LEFT, RIGHT, TOP = 820, 215, 50, 66
BAR, GAP = 8, 12


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def _seconds(line: Line, contender: str) -> float:
    return line.best(contender, ["compiled"] if contender == OURS else None).seconds


def chart(lines: Sequence[Line], title: str) -> str:
    """Each library's speed as a multiple of the row's best portable peer's."""
    speeds = {line.name: known({name: line.peer / _seconds(line, name) for name in COLOURS}) for line in lines}
    speeds = {name: row for name, row in speeds.items() if row}
    most = math.ceil(max((speed for row in speeds.values() for speed in row.values()), default=1))
    unit, pitch = (WIDTH - LEFT - RIGHT) / most, len(COLOURS) * BAR + GAP
    bottom = TOP + pitch * len(speeds)

    parts = [_box(0, 0, WIDTH, bottom + 26, "#fff"), _text(16, 24, title, 'font-size="15" font-weight="bold"')]
    for place, (name, colour) in enumerate(COLOURS.items()):
        label = CONTENDERS[name].title + " CUDA (not portable)" * (name == "pytorch")
        parts += [_box(LEFT + 92 * place, 39, 10, 10, colour), _text(LEFT + 92 * place + 15, 48, label)]
    for tick in range(0, most + 1, math.ceil(most / 10)):
        parts.append(_box(LEFT + tick * unit, TOP - 6, 1, bottom - TOP, "#555" if tick == 1 else "#e3e5e8"))
        parts.append(_text(LEFT + tick * unit, bottom + 12, f"{tick}x", 'text-anchor="middle"'))
    for index, (work, row) in enumerate(speeds.items()):
        top = TOP + index * pitch
        parts.append(_text(LEFT - 10, top + pitch / 2 - 2, work, 'text-anchor="end"'))
        for place, name in enumerate(COLOURS):
            if name in row:
                parts.append(_box(LEFT, top + place * BAR, row[name] * unit, BAR - 1, COLOURS[name]))
        if OURS in row:
            style = f'font-weight="bold" fill="{COLOURS[OURS]}"'
            parts.append(_text(LEFT + row[OURS] * unit + 5, top + BAR - 1, f"{row[OURS]:.2f}x", style))
    frame = f'viewBox="0 0 {WIDTH} {bottom + 26}" font-family="sans-serif" font-size="12" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
