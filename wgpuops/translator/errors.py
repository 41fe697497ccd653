"""Why a kernel could not be translated, and where."""


class TranslationError(ValueError):
    """A fault in the source, or something that WGSL cannot express. Lines and columns count from 1."""

    def __init__(self, reason: str, path: str, line: int, column: int, source_line: str) -> None:
        super().__init__(reason, path, line, column, source_line)
        self.reason, self.path, self.line, self.column, self.source_line = reason, path, line, column, source_line

    def __str__(self) -> str:
        start = max(self.column - 100, 0)
        shown = self.source_line[start : start + 200].rstrip()
        margin = "".join(c if c == "\t" else " " for c in shown[: self.column - 1 - start])
        return f"{self.path}:{self.line}:{self.column}: {self.reason}\n    {shown}\n    {margin}^"


class Mismatch(TranslationError):
    """Source that C++ itself rejects, which only rules out the template being tried. Any other error is final."""
