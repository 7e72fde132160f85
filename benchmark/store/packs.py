"""A results folder as one zip file, to hand on.

<suite>/sweeps, data and runs    as in a Store, without models, pictures, logs or this machine's folders
<suite>/sources/                 the suite files and the plugins, for people to read. Nothing ever runs them.
"""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.data import TEST_PREFIX
from shortcut_bench.core.errors import DamagedFile, InputError, NewerFormat
from shortcut_bench.core.files import content_digest, replacing
from shortcut_bench.core.folders import without_folders
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import PICTURES, PREDICTIONS, RECORD, Store

MOST_MEMBERS = 50_000
MOST_JSON_MB, MOST_MB = 64, 20_000
FREE_MB, MOST_GROWTH = 200, 50
"""Unpacked, with its arrays, a pack may take FREE_MB and MOST_GROWTH times its own size."""
_MEMBER = re.compile(r"[^/]+/((sweeps|data)/[^/]+\.json|runs/[^/]+/[^/]+\.(json|npz)|sources/.+)")
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, DamagedFile)


def is_pack(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def holds_a_pack(path: Path) -> bool:
    """A results folder that somebody zipped is none: it has models and tables too."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as pack:
        return all(map(_MEMBER.fullmatch, pack.namelist()))
    return False


def write_pack(stores: Sequence[Store], path: Path) -> None:
    with replacing(path) as temporary:
        with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as pack:
            for store in stores:
                for name, content in _files(store):
                    way = zipfile.ZIP_STORED if name.endswith(PREDICTIONS) else None  # Those are compressed already.
                    pack.writestr(f"{store.folder.name}/{name}", content, way)
        if excess := _excess(temporary):
            raise InputError(f"this pack would hold {excess}.\nPack fewer suites with --suite, or hand on the folder.")


@contextmanager
def opened(results: Sequence[Path]) -> Iterator[list[Path]]:
    """The folders as they are, and each pack as a folder that lasts as long as this."""
    with TemporaryDirectory() as scratch:
        yield [_unpacked(each, Path(scratch, str(at), each.name)) for at, each in enumerate(results)]


def _unpacked(path: Path, folder: Path) -> Path:
    if not is_pack(path):
        return path
    if not path.exists():
        raise InputError(f"there is no file {path}.\nGive --results the file that `pack` wrote.")
    try:
        if excess := _excess(path):
            raise InputError(f"{path} holds {excess}.\nIf you trust it, unzip it and give --results that folder.")
        with zipfile.ZipFile(path) as pack:
            pack.extractall(folder, [name for name in pack.namelist() if name.endswith((RECORD, PREDICTIONS))])
        for suite in folder.glob("*/"):
            with suppress(NewerFormat):  # Whoever reads it says so.
                _read_through(Store(suite))
    except _UNREADABLE as error:
        cause = str(error).replace(f"{folder}{os.sep}", "")
        raise InputError(f"{path} is cut short, damaged or no pack: {cause}. Ask for it again.") from None
    if not any(folder.glob("*/sweeps")):
        raise InputError(f"{path} holds no results.\nMake it with `pack`.")
    return folder


def _read_through(store: Store) -> None:
    """`pack` leaves damaged files out, so one that is there spoils the whole."""
    for sweep_id in store.sweep_ids():
        store.read_plan(sweep_id)
    examples: dict[tuple[str, str], str] = {}
    for path in sorted(store.folder.glob("runs/*/*.json")):
        if (record := store.read_record(path.parent.name, path.stem)) and record.status == "done":
            rules = [None, *record.stopping.best] if record.stopping else [None]
            for rule in {record.ending(PREDICTIONS, rule): rule for rule in rules}.values():
                for split, seen in store.read_predictions(record, rule).items():
                    own = seen.examples_digest() if split.startswith(TEST_PREFIX) else ""
                    if examples.setdefault((record.fingerprint, split), own) != own:
                        raise DamagedFile(f"two runs on the same data have other examples or labels in {split}")


def _excess(path: Path) -> str:
    """Which limit the zip file is past, if any. zipfile never reads more than the sizes that a file declares."""
    too_many = f"over {MOST_MEMBERS:,} files, which is the limit"
    with path.open("rb") as file:  # ZipFile would first build an object for each member, however many there are.
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > 1000 * MOST_MEMBERS:  # type: ignore[attr-defined]
        return too_many
    most, total = min(MOST_MB, FREE_MB + MOST_GROWTH * path.stat().st_size / 1e6), 0.0
    with zipfile.ZipFile(path) as pack:
        if len(pack.infolist()) > MOST_MEMBERS:
            return too_many
        for member in pack.infolist():
            total += member.file_size / 1e6
            if member.filename.endswith(RECORD) and member.file_size > MOST_JSON_MB * 1e6:
                return f"a JSON file of over {MOST_JSON_MB} MB, which is the limit"
            if member.filename.endswith(PREDICTIONS) and total <= most:
                with suppress(zipfile.BadZipFile), pack.open(member) as inner, zipfile.ZipFile(inner) as arrays:
                    total += sum(array.file_size for array in arrays.infolist()) / 1e6
            if total > most:
                return f"over {most:,.0f} MB once it is unpacked, which is the limit for a pack of its size"
    return ""


def _files(store: Store) -> Iterator[tuple[str, bytes]]:
    plans: list[Plan] = []
    for sweep_id in store.sweep_ids():
        with _skipping_damage():
            plans += filter(None, [store.read_plan(sweep_id)])
    plans, sources = _as_they_were_run(plans)
    candidates = [each for plan in plans for row in plan.rows for each in row.candidates]
    run_ids = {run_id for each in candidates for run_id in (*each.run_ids, each.search_id)}
    yield from ((f"sweeps/{plan.sweep_id}.json", msgspec.json.encode(without_folders(plan))) for plan in plans)
    yield from ((f"data/{path.name}", path.read_bytes()) for path in sorted(store.folder.glob("data/[!.]*.json")))
    for path in sorted(store.folder.glob("runs/*/[!.]*.json")):
        with _skipping_damage():
            if path.stem in run_ids and (record := store.read_record(path.parent.name, path.stem)):
                kept = {e: c for e, c in record.checksums.items() if e.endswith(PREDICTIONS) and e != PICTURES}
                files = {ending: store.read_file(record, ending) for ending in kept}
                files[RECORD] = msgspec.json.encode(without_folders(replace(record, checksums=kept)))
                yield from ((f"runs/{path.parent.name}/{path.stem}{ending}", files[ending]) for ending in files)
    root = os.path.commonpath([file.parent for file in sources]) if sources else ""
    for file in sorted(sources):
        say(f"Adding {file}, for people to read.")
        yield f"sources/{file.relative_to(root).as_posix()}", file.read_bytes()


def _as_they_were_run(plans: list[Plan]) -> tuple[list[Plan], set[Path]]:
    """The sweeps that today's plugins made, and those of the user's files that are as these sweeps read them."""
    kept, sources, seen = [], set[Path](), set[Path]()
    for plan in sorted(plans, key=lambda plan: -plan.started):
        digests = {Path(file): digest for file, digest in plan.sources}
        same = {file for file in digests if file.is_file() and content_digest(file) == digests[file]}
        edited = [file for file in digests.keys() - same if file.suffix == ".py" and file.is_file()]
        if edited and not seen.issuperset(map(Path, plan.plugins)):
            raise InputError(
                f"{min(edited)} has changed since sweep {plan.sweep_id} of {plan.suite} ran it.\n"
                f"Undo the change, delete sweeps/{plan.sweep_id}.json, or run it again: {plan.command}"
            )
        if edited:
            say(f"Leaving out sweep {plan.sweep_id}, which ran an earlier version of {min(edited)}.")
            continue
        for file in sorted(digests.keys() - same - seen):
            warn(f"{file} is gone or has changed, so the pack lacks it. The sweep's settings are all in its plan.")
        kept.append(plan)
        sources |= same
        seen |= digests.keys()
    return kept, sources


@contextmanager
def _skipping_damage() -> Iterator[None]:
    try:
        yield
    except DamagedFile as error:
        warn(f"skipped: {error}.")
