"""Several sources in the place of one path, each with its own way to be read."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from ..common.settings import unknown
from .added_labs import by_name
from .cache import is_kept
from .memory_path import InMemory, MemoryPath
from .names import LONGEST_NAME, checked_name

READING_KEYS = ("patients", "columns", "labs", "units", "day_first", "time_zone")
"""The keys of `data` that say how a source's files are read."""
MAX_SOURCES = 32
_ENTRY_KEYS = ["path", "name", *READING_KEYS, "add_labs", "undecided"]

Entry = dict[str, Any]


class SourceList(str):
    """What `data.path` holds when given a list: the paths joined by " + ", with their entries.

    Messages can so name the sources as they would a file.

    Attributes:
        entries: For each source its `path`, its `name` and any of `READING_KEYS`. `undecided` lists the
            labs of `data.add_labs` that are added for other sources only.
    """

    entries: tuple[Entry, ...]

    def __new__(cls, entries: Sequence[Entry]) -> Self:
        """Wrap entries as `with_source_list` makes them."""
        sources = super().__new__(cls, " + ".join(entry["path"] for entry in entries))
        sources.entries = tuple(entries)
        return sources

    def __getnewargs__(self) -> Any:
        return (self.entries,)

    @property
    def names(self) -> tuple[str, ...]:
        """The sources' short names."""
        return tuple(entry["name"] for entry in self.entries)

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """Apply `change` to the path of each source, and of its table of patients."""
        changed = []
        for entry in self.entries:
            changed.append(
                entry | {key: change(entry[key]) for key in ("path", "patients") if entry.get(key)}
            )
        return type(self)(changed)


def with_source_list(data: Mapping[str, Any]) -> dict[str, Any]:
    """Rewrite a `data` section whose `path` is a list, so that it holds a `SourceList`.

    The entries' added labs join the section's own, which so defines every lab of the pooled cohort. A list
    of one source becomes that source.

    Raises:
        ValueError: An entry is not valid.
    """
    if not 1 <= len(data["path"]) <= MAX_SOURCES:
        raise ValueError(f"a list of sources has from 1 to {MAX_SOURCES} entries")
    entries = [_entry(given, number) for number, given in enumerate(data["path"], 1)]
    shared = _definitions(data.get("add_labs"))
    own = [_definitions(entry.pop("add_labs", None)) for entry in entries]
    added = dict(shared)
    for lab, definition in (pair for labs in own for pair in labs.items()):
        if definition and added.get(lab) and added[lab] != definition:
            raise ValueError(f"{lab} is defined in two ways; define it once, and elsewhere only name it")
        added[lab] = added.get(lab) or definition
    if len(entries) == 1:
        keys = {key: entries[0][key] for key in ("path", *READING_KEYS) if key in entries[0]}
        return {**data, **keys} | ({"add_labs": added} if added else {})

    for entry, labs in zip(entries, own, strict=True):
        of_others = [lab for lab in added if lab not in shared and lab not in labs]
        if undecided := [*_definitions(entry.pop("undecided", None)), *of_others]:
            entry["undecided"] = undecided
    return {**data, "path": SourceList(_with_names(entries)), "add_labs": added}


def _definitions(given: Any) -> dict[str, Any]:
    labs = by_name(given)
    if not isinstance(labs, dict):
        raise ValueError("`add_labs` is a list of labs, such as [INR, Glucose]")
    return labs


def _entry(given: Any, number: int) -> Entry:
    entry = dict(given) if isinstance(given, Mapping) else {"path": given}
    for key in entry.keys() - _ENTRY_KEYS:
        raise ValueError(f"source {number}: {unknown('key', str(key), _ENTRY_KEYS)}")
    for key in entry.keys() & {"path", "patients"}:
        if isinstance(entry[key], InMemory):
            entry[key] = MemoryPath(entry[key])
        elif isinstance(entry[key], Path):
            entry[key] = str(entry[key])
    if not (isinstance(entry.get("path"), str) and entry["path"]):
        raise ValueError(f"source {number} needs a `path`")
    return entry


def _with_names(entries: list[Entry]) -> list[Entry]:
    """Name each source that has no `name` after its file or folder, or else by its place in the list."""
    defaults = [short_name(entry["path"]) for entry in entries]
    named = []
    for number, (entry, default) in enumerate(zip(entries, defaults, strict=True), 1):
        is_usable = default and defaults.count(default) == 1
        name = checked_name(str(entry.get("name") or (default if is_usable else f"source {number}")))
        if "/" in name or name in (other["name"] for other in named):
            raise ValueError(f"source {number}: give it a `name` without a slash, which no other source has")
        named.append(entry | {"name": name})
    return named


def short_name(path: str) -> str:
    """Return a file's or folder's name without its endings, or "" if that cannot be a name."""
    if isinstance(path, MemoryPath) or is_kept(Path(path)):
        return ""
    try:
        return checked_name(Path(path).name.split(".")[0][:LONGEST_NAME])
    except ValueError:
        return ""
