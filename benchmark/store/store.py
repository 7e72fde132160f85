"""One suite's folder of results.

sweeps/<sweep id>.json                    a Plan
models/<contents>.json                    what a user's trained model answered to a few fixed images
data/<data key>.json                      a DataInfo, once the data has been prepared
runs/<fingerprint>/data.pictures.npz      examples of the data
runs/<fingerprint>/<run id>.json          a Record; written last, so the run's other files are there if it is
runs/<fingerprint>/<run id>.npz           Predictions by split
runs/<fingerprint>/<run id>.safetensors   the finished model
runs/<fingerprint>/<run id>.pictures.npz
runs/<fingerprint>/<run id>.step-<n>.*    predictions and a model, where another rule would stop at another step
"""

import dataclasses
import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import DamagedFile, NewerFormat
from shortcut_bench.core.files import set_aside, write_atomically
from shortcut_bench.core.picture import Picture
from shortcut_bench.store.pictures import decode_pictures, encode_pictures
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.record import FORMAT_VERSION, Predictions, Record, step_ending
from shortcut_bench.store.upgrade import Table, upgraded_plan, upgraded_record

T = TypeVar("T")

RECORD, PREDICTIONS, MODEL, PICTURES = ".json", ".npz", ".safetensors", ".pictures.npz"
_ARRAYS = [field.name for field in dataclasses.fields(Predictions)]


class _Versioned(msgspec.Struct):
    format_version: int = FORMAT_VERSION


class Store:
    """Readers return None for what is absent, and raise DamagedFile or NewerFormat with the file's name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write_plan(self, plan: Plan) -> None:
        write_atomically(self.plan_path(plan.sweep_id), msgspec.json.encode(plan))

    def plan_path(self, sweep_id: str) -> Path:
        return self.folder / "sweeps" / f"{sweep_id}.json"

    def sweep_ids(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "sweeps").glob("[!.]*.json"))

    def read_plan(self, sweep_id: str) -> Plan | None:
        return _read_json(self.plan_path(sweep_id), Plan, upgraded_plan)

    def write_data_info(self, data_key: str, info: DataInfo, pictures: list[Picture]) -> None:
        if pictures:
            write_atomically(self.run_path(info.fingerprint, "data", PICTURES), encode_pictures(pictures))
        write_atomically(self.folder / "data" / f"{data_key}.json", msgspec.json.encode(info))

    def read_data_info(self, data_key: str) -> DataInfo | None:
        return _read_json(self.folder / "data" / f"{data_key}.json", DataInfo)

    def read_data_pictures(self, fingerprint: str) -> list[Picture]:
        path = self.run_path(fingerprint, "data", PICTURES)
        try:
            return decode_pictures(path.read_bytes())
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedFile(f"{path} is damaged ({error})") from None

    def run_path(self, fingerprint: str, run_id: str, ending: str = RECORD) -> Path:
        return self.folder / f"runs/{fingerprint}/{run_id}{ending}"

    def write_record(
        self,
        record: Record,
        predictions: Mapping[str, Predictions] | None = None,
        model: bytes | None = None,
        pictures: list[Picture] | None = None,
        other_steps: Mapping[int, tuple[Mapping[str, Predictions], bytes | None]] | None = None,
    ) -> Record:
        files = {
            PREDICTIONS: _encode_predictions(predictions) if predictions else None,
            MODEL: model,
            PICTURES: encode_pictures(pictures) if pictures else None,
        }
        for step, (seen, weights) in (other_steps or {}).items():
            files[step_ending(PREDICTIONS, step, record.stopping)] = _encode_predictions(seen)
            files[step_ending(MODEL, step, record.stopping)] = weights
        checksums = {}
        for ending, content in files.items():
            if content is not None:
                write_atomically(self.run_path(record.fingerprint, record.run_id, ending), content)
                checksums[ending] = hashlib.sha256(content).hexdigest()
        record = msgspec.structs.replace(record, checksums=checksums)
        text = msgspec.json.format(msgspec.json.encode(record), indent=0)
        write_atomically(self.run_path(record.fingerprint, record.run_id), text)
        return record

    def read_record(self, fingerprint: str, run_id: str) -> Record | None:
        path = self.run_path(fingerprint, run_id)
        record = _read_json(path, Record, upgraded_record)
        if record is not None and (record.fingerprint, record.run_id) != (fingerprint, run_id):
            raise DamagedFile(f"{path} is damaged (it holds the record of another run)")
        return record

    def read_file(self, record: Record, ending: str) -> bytes:
        """One of a run's other files, checked against the record."""
        path = self.run_path(record.fingerprint, record.run_id, ending)
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise DamagedFile(f"{path} is missing") from None
        if hashlib.sha256(content).hexdigest() != record.checksums.get(ending):
            raise DamagedFile(f"{path} is damaged (its checksum is not the one in the record)")
        return content

    def read_predictions(self, record: Record, rule: str | None = None) -> dict[str, Predictions]:
        content = self.read_file(record, record.ending(PREDICTIONS, rule))
        try:
            return _decode_predictions(content)
        except Exception as error:  # Anyone can write a checksum, and zipfile and NumPy raise many types.
            path = self.run_path(record.fingerprint, record.run_id, record.ending(PREDICTIONS, rule))
            raise DamagedFile(f"{path} is damaged ({error})") from None

    def read_pictures(self, record: Record) -> list[Picture]:
        return decode_pictures(self.read_file(record, PICTURES)) if PICTURES in record.checksums else []

    def set_run_aside(self, fingerprint: str, run_id: str) -> list[Path]:
        """Rename a damaged run's files, so that it is run again and nothing is lost."""
        paths = [self.run_path(fingerprint, run_id, ending) for ending in (RECORD, PREDICTIONS, MODEL, PICTURES)]
        paths += [path for path in paths[0].parent.glob(f"{run_id}.step-*") if path.suffix in (PREDICTIONS, MODEL)]
        return [set_aside(path) for path in paths if path.exists()]


def _encode_predictions(predictions: Mapping[str, Predictions]) -> bytes:
    """As np.savez_compressed does, at the fastest level: its own took 7% of a run on features."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as arrays:
        for split, name in product(predictions, _ARRAYS):
            with arrays.open(f"{split}.{name}.npy", "w") as member:
                np.save(member, getattr(predictions[split], name))
    return buffer.getvalue()


def _decode_predictions(content: bytes) -> dict[str, Predictions]:
    with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as arrays:
        splits = dict.fromkeys(name.rpartition(".")[0] for name in arrays.files)
        found = {split: [arrays[f"{split}.{name}"] for name in _ARRAYS] for split in splits}
    for split, (scores, labels, *others) in found.items():
        is_even = scores.ndim == 2 and all(each.shape == scores.shape[:1] for each in (labels, *others))
        if not is_even or not np.isin(labels, np.arange(scores.shape[1])).all():
            raise ValueError(f"the scores and labels of {split} do not fit each other")
    return {split: Predictions(*each) for split, each in found.items()}


def _read_json(path: Path, kind: type[T], upgraded: Callable[[Table], Table] = dict) -> T | None:
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise NewerFormat(
                f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade Shortcut Bench"
            )
        if version < FORMAT_VERSION:
            return msgspec.convert(upgraded(msgspec.json.decode(content)) | {"format_version": FORMAT_VERSION}, kind)
        return msgspec.json.decode(content, type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError, LookupError, TypeError, RecursionError) as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None
