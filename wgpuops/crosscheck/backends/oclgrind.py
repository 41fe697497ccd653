"""Oclgrind, a simulated OpenCL device that reports races and reads of uninitialised memory as it runs a kernel."""

import re

COMMAND = ("oclgrind", "--data-races", "--uninitialized")
_REPORTS = (
    (r"(\S+) data race at (\w+) memory", "has a race: a {} conflict in {} memory"),
    (r"Uninitialized \w+|Controlflow depends on uninitialized", "reads uninitialised memory"),
    (r"Invalid (read|write) of size \d+ at (\w+) memory", "makes a {} outside its {} memory"),
    (r"Index \(\d+\) exceeds static array size", "indexes outside an array"),
    (r"Work-group divergence detected", "has a barrier that only some threads reach"),
)


def finding(log: str) -> str:
    """The first report in its log, as the rest of a sentence about the kernel."""
    reports = [(found, sentence) for pattern, sentence in _REPORTS if (found := re.search(pattern, log))]
    if not reports:
        return ""
    found, sentence = min(reports, key=lambda report: report[0].start())
    line = re.search(r"At line (\d+)", log[found.start() :])
    return sentence.format(*map(str.lower, found.groups())) + (f", at line {line[1]}" if line else "")
