"""Profiles: what a host engine supplies when it compiles its kernels, as TOML data."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from wgpuops.translator.sources import LANGUAGES, SUFFIX_LANGUAGES, Source, read_sources, read_text

FORMAT_VERSION = 1
PROFILES = tuple(sorted(path.stem for path in Path(__file__).parent.glob("*.toml")))


@dataclass(frozen=True)
class Supply:
    """What the host adds to the sources in `language` whose names match one of the `sources` patterns."""

    language: str
    sources: Sequence[str] = ("*",)
    # A function-like macro has its parameters in its key.
    defines: Mapping[str, object] = field(default_factory=dict)
    # Patterns for the names of sources that are put in front.
    preludes: Sequence[str] = ()
    # Patterns for sources that are left out.
    excluding: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.language not in LANGUAGES:
            raise TypeError(f"unknown language {self.language!r}; choose from {', '.join(LANGUAGES)}")
        for name in ("sources", "preludes", "excluding"):
            patterns = getattr(self, name)
            if not isinstance(patterns, list | tuple) or not all(isinstance(pattern, str) for pattern in patterns):
                raise TypeError(f"{name} must be a list of patterns, not {patterns!r}")
        if not isinstance(self.defines, Mapping):
            raise TypeError(f"defines must be a table, not {self.defines!r}")


@dataclass(frozen=True)
class Profile:
    supplies: tuple[Supply, ...] = ()

    def defines(self, source: Source, given: Mapping[str, object] | None = None) -> dict[str, object]:
        """The host's macros for `source`, then the `given` ones, which replace any of the same name."""
        by_name = {}
        for defines in (*(supply.defines for supply in self._supplies_for(source)), given or {}):
            by_name.update({key.partition("(")[0]: (key, value) for key, value in defines.items()})
        return dict(by_name.values())

    def preludes(self, source: Source, siblings: Sequence[Source] = ()) -> list[Source]:
        """The text that goes in front of `source`, from the other strings of its file or the files beside it."""
        found = []
        for supply in self._supplies_for(source):
            for pattern in supply.preludes:
                if fnmatchcase(source.name, pattern):
                    break
                strings = [sibling for sibling in siblings if fnmatchcase(sibling.name, pattern)]
                found += (strings or _files_beside(source, pattern))[:1]
        return found

    def _supplies_for(self, source: Source) -> list[Supply]:
        return [
            supply
            for supply in self.supplies
            if supply.language == source.language
            and any(fnmatchcase(source.name, name) for name in supply.sources)
            and not any(fnmatchcase(source.name, name) for name in supply.excluding)
        ]


def load_profile(profile: str | os.PathLike[str] | None) -> Profile:
    """The profile with this name, or in this TOML file. None gives one that supplies nothing."""
    if profile is None:
        return Profile()
    path = Path(__file__).with_name(f"{profile}.toml") if profile in PROFILES else Path(profile)
    if path.suffix.lower() != ".toml":
        raise ValueError(f"unknown profile {str(profile)!r}; choose from {', '.join(PROFILES)}, or give a .toml file")
    try:
        data = tomllib.loads(read_text(path))
        if type(data["version"]) is not int:
            raise TypeError(f"its version must be a number without quotes, not {data['version']!r}")
        if data["version"] != FORMAT_VERSION:
            raise ValueError(f"{path} has version {data['version']}; wgpuops reads version {FORMAT_VERSION}")
        if not isinstance(data["supply"], list) or not all(isinstance(each, dict) for each in data["supply"]):
            raise TypeError("'supply' must be a list of tables, each headed [[supply]]")
        return Profile(tuple(_supply(each, number) for number, each in enumerate(data["supply"], 1)))
    except KeyError as error:
        raise ValueError(f"{path} is not a profile: it has no {error}") from error
    except (tomllib.TOMLDecodeError, TypeError) as error:
        raise ValueError(f"{path} is not a profile: {error}") from error


def _supply(table: dict[str, Any], number: int) -> Supply:
    keys = [each.name for each in fields(Supply)]
    if "language" not in table:
        raise TypeError(f"its [[supply]] number {number} has no key 'language'")
    if unknown := [key for key in table if key not in keys]:
        raise TypeError(f"its [[supply]] number {number} has a key {unknown[0]!r}; the keys are {', '.join(keys)}")
    return Supply(**table)


def _files_beside(source: Source, pattern: str) -> list[Source]:
    path = Path(source.path)
    if not path.is_file():
        return []
    return [
        read_sources(other)[0]
        for other in sorted(path.parent.glob(f"{pattern}.*"))
        if SUFFIX_LANGUAGES.get(other.suffix.lower()) == source.language
    ]
