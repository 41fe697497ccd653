"""The tuner's winners on disk: one small file for each step, so that processes cannot undo each other's work."""

import json
from contextlib import suppress
from pathlib import Path

from wgpuops.caches import cache_root

# Each version has a folder of its own, so releases that differ share a cache folder in peace.
VERSION = 1


def cache_folder() -> Path:
    return cache_root() / f"tuning-v{VERSION}"


def recall(key: str) -> dict[str, str] | None:
    """None if the entry is missing or damaged. A name that is no candidate is harmless: it gives the default."""
    try:
        choices = json.loads((cache_folder() / f"{key}.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return choices if isinstance(choices, dict) and all(isinstance(name, str) for name in choices.values()) else None


def store(key: str, choices: dict[str, str]) -> None:
    """One small write, in place: JSON that is cut short or overlaid does not parse, so it is only tuned again.

    A folder that cannot be written costs only time, too.
    """
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{key}.json").write_text(json.dumps(choices), "utf-8")
        # Other releases that share the folder write drafts, and leave them if they are killed.
        for draft in folder.glob("tmp*.tmp"):
            draft.unlink()
