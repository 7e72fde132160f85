"""A results folder as one zip file, to hand on.

<suite>/sweeps, data and runs    as in a Store, without models, pictures, logs or this machine's folders
<suite>/sources/                 the suite files and the plugins, for people to read. Nothing ever runs them.
"""

import io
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

from shortcut_bench.core.code_versions import imported_files
from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import DamagedFile, InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.folders import without_folders
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import PICTURES, PREDICTIONS, Store

_MEMBER = re.compile(r"[^/]+/((sweeps|data)/[^/]+\.json|runs/[^/]+/[^/]+\.(json|npz)|sources/.+)")
_MOST_BYTES = 20 * 2**30


def is_pack(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def holds_a_pack(path: Path) -> bool:
    """A results folder that somebody zipped is none: it has models and tables too."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as pack:
        return all(map(_MEMBER.fullmatch, pack.namelist()))
    return False


def write_pack(stores: Sequence[Store], path: Path) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as pack:
        for store in stores:
            for name, content in _files(store):
                pack.writestr(f"{store.folder.name}/{name}", content)
    write_atomically(path, buffer.getvalue())


@contextmanager
def opened(results: Sequence[Path]) -> Iterator[list[Path]]:
    """The folders as they are, and each pack as a folder that lasts as long as this."""
    with TemporaryDirectory() as scratch:
        yield [_unpacked(each, Path(scratch, str(at), each.name)) for at, each in enumerate(results)]


def _unpacked(path: Path, folder: Path) -> Path:
    if not is_pack(path):
        return path
    try:
        with zipfile.ZipFile(path) as pack:
            members = [each for each in pack.infolist() if each.filename.endswith((".json", PREDICTIONS))]
            if sum(each.file_size for each in members) > _MOST_BYTES:
                raise InputError(f"{path} holds over {_MOST_BYTES // 2**30} GB.\nUnpack it, and give that folder.")
            pack.extractall(folder, members)
    except FileNotFoundError:
        raise InputError(f"there is no file {path}.\nGive --results the file that `pack` wrote.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is cut short or is not a pack ({error}).\nAsk for it again.") from None
    if not any(folder.glob("*/sweeps")):
        raise InputError(f"{path} holds no results.\nMake it with `pack`.")
    return folder


def _files(store: Store) -> Iterator[tuple[str, bytes]]:
    plans: list[Plan] = []
    for sweep_id in store.sweep_ids():
        with _skipping_damage():
            plans += filter(None, [store.read_plan(sweep_id)])
    yield from ((f"sweeps/{plan.sweep_id}.json", msgspec.json.encode(without_folders(plan))) for plan in plans)
    yield from ((f"data/{path.name}", path.read_bytes()) for path in sorted(store.folder.glob("data/[!.]*.json")))
    for path in sorted(store.folder.glob("runs/*/[!.]*.json")):
        with _skipping_damage():
            if record := store.read_record(path.parent.name, path.stem):
                kept = {e: c for e, c in record.checksums.items() if e.endswith(PREDICTIONS) and e != PICTURES}
                files = {ending: store.read_file(record, ending) for ending in kept}
                files[path.suffix] = msgspec.json.encode(without_folders(replace(record, checksums=kept)))
                yield from ((f"runs/{path.parent.name}/{path.stem}{ending}", files[ending]) for ending in files)
    yield from _sources(plans)


def _sources(plans: list[Plan]) -> Iterator[tuple[str, bytes]]:
    used: dict[Path, float] = {}
    for plan in sorted(plans, key=lambda plan: plan.started):
        for file in map(Path, [*plan.suite_files, *plan.plugins]):
            helpers = imported_files(file) if file.suffix == ".py" and file.is_file() else {file}
            used |= dict.fromkeys(helpers, plan.started)
    present = sorted(file for file in used if file.is_file())
    for file, started in used.items():
        if file not in present:
            warn(f"{file} is gone, so the pack lacks it.")
        elif file.stat().st_mtime > started:
            warn(f"{file} has changed since it was run. The pack holds it as it is now.")
    root = os.path.commonpath([file.parent for file in present]) if present else ""
    yield from ((f"sources/{file.relative_to(root).as_posix()}", file.read_bytes()) for file in present)


@contextmanager
def _skipping_damage() -> Iterator[None]:
    try:
        yield
    except DamagedFile as error:
        warn(f"skipped: {error}.")
