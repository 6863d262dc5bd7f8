"""Prepared cohorts on disk, readable by their owner alone, and the fingerprint of a cohort's content."""

import json
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from ..common.errors import DrawlessError
from .catalogue import Catalogue, Lab
from .cohort import SERIES, Cohort
from .other_tests import OtherTest, OtherTests
from .series import TimeSeries

KEPT_COHORT = ".cohort.npz"
_KEPT = "given"
_DAMAGE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
_TABLES = ("stays", "icu", "codes", "inventory")
_ARRAYS = ("offsets", "hours", "values")
_PLAIN_FIELDS = ("format", "dropped", "unread", "unmatched", "doubted", "times_of_day", "stays_without_labs")


def cache_folder() -> Path:
    """Return the folder that `DRAWLESS_CACHE` names, or else the user's cache folder."""
    return Path(os.environ.get("DRAWLESS_CACHE") or user_cache_path("drawless")).expanduser()


def cached(key: str, files: Sequence[Path], build: Callable[[], Cohort]) -> Cohort:
    """Return the cohort stored under `key`, or build and store it if `files` or the reading code changed."""
    path = cache_folder() / "cohorts" / f"{_digest(key)}.npz"
    code = sorted(Path(__file__).parent.rglob("*.py"))
    states = [(file.name, (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files]
    stamp = _digest(repr((states, [file.read_bytes() for file in code])))
    # A missing or damaged entry is built again, and a cache that cannot be written only costs time.
    with suppress(*_DAMAGE), path.open("rb") as file:
        stored = np.load(file, allow_pickle=False)
        if stored["stamp"] == stamp:
            return _unpacked(stored)
    cohort = build()
    with suppress(OSError), _private_file(path) as partial:
        np.savez(partial, **_packed(cohort), stamp=np.array(stamp))  # pyright: ignore[reportArgumentType]
    return cohort


def keep(content: bytes | Cohort) -> Path:
    """Store a cohort, or a Parquet file's content, under a name that follows from it, and return its path."""
    suffix = ".parquet"
    if isinstance(content, Cohort):
        packed = BytesIO()
        np.savez(packed, **_packed(content))  # pyright: ignore[reportArgumentType]
        content, suffix = packed.getvalue(), KEPT_COHORT
    path = cache_folder().resolve() / _KEPT / (blake2b(content, digest_size=16).hexdigest() + suffix)
    if not path.is_file():
        with _private_file(path) as partial:
            partial.write_bytes(content)
    return path


def is_kept(path: Path) -> bool:
    """Tell whether a path is one that `keep` returned."""
    return path.parent == cache_folder().resolve() / _KEPT


def kept_cohort(path: Path) -> Cohort:
    """Read a cohort that `keep` stored."""
    try:
        with path.open("rb") as file:
            return _unpacked(np.load(file, allow_pickle=False))
    except _DAMAGE as error:
        raise DrawlessError(f"{path} is gone or damaged: give the cohort again, as `data`") from error


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="backslashreplace"), digest_size=16).hexdigest()


@contextmanager
def _private_file(path: Path) -> Iterator[Path]:
    """Yield a file to write, which only its owner can read, and which becomes `path` once it is whole."""
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.parent.chmod(0o700)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        partial.touch(mode=0o600)
        yield partial
        partial.replace(path)


def _packed(cohort: Cohort) -> dict[str, np.ndarray]:
    about = {name: getattr(cohort, name) for name in _PLAIN_FIELDS}
    about["labs"] = [lab.model_dump() for lab in cohort.catalogue]
    about["other_tests"] = cohort.undecided.tests
    series = {name: getattr(cohort, name) for name in SERIES} | {"other_tests": cohort.undecided.taken}
    about["names"] = {name: each.names for name, each in series.items()}
    arrays = {f"{name}.{part}": getattr(each, part) for name, each in series.items() for part in _ARRAYS}
    for name in _TABLES:
        if (table := getattr(cohort, name)) is not None:
            content = BytesIO()
            table.reset_index(drop=True).to_feather(content, compression="uncompressed")
            arrays[name] = np.frombuffer(content.getvalue(), np.uint8)
    return arrays | {"about": np.array(json.dumps(about))}


def _unpacked(stored: np.lib.npyio.NpzFile) -> Cohort:
    about = json.loads(str(stored["about"]))
    fields: dict[str, Any] = {name: about[name] for name in _PLAIN_FIELDS}
    fields |= {name: tuple(entry) for name, entry in fields.items() if isinstance(entry, list)}
    for name, columns in about["names"].items():
        fields[name] = TimeSeries(tuple(columns), *(stored[f"{name}.{part}"] for part in _ARRAYS))
    tests = tuple(OtherTest(name, tube, tuple(labs)) for name, tube, labs in about["other_tests"])
    fields["other_tests"] = OtherTests(tests, fields["other_tests"])
    fields |= {name: pd.read_feather(BytesIO(stored[name].data)) for name in _TABLES if name in stored}
    return Cohort(catalogue=Catalogue(map(Lab.model_validate, about["labs"])), **fields)


def fingerprint(cohort: Cohort) -> str:
    """Return a digest of who the stays are and of their draws. Format, path and outcomes do not enter it."""
    stays = cohort.stays
    ids = [cohort.draws.names, stays["patient_id"].tolist(), stays["stay_id"].tolist()]
    digest = blake2b(json.dumps(ids).encode(), digest_size=8)
    people = pd.DataFrame(stays[["sex", "race", "age"]]).to_numpy(float)
    for array in (people, cohort.draws.offsets, cohort.draws.hours, cohort.draws.values):
        # NaN has many bit patterns.
        digest.update(np.ascontiguousarray(np.where(np.isnan(array), -1, array)).data)
    return digest.hexdigest()
