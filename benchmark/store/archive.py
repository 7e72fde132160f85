"""One suite's results, read from one folder or several as if they were one."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

from shortcut_bench.core.console import warn
from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import DamagedFile, NewerFormat
from shortcut_bench.core.phrases import listed
from shortcut_bench.core.picture import Picture
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.record import Predictions, Record
from shortcut_bench.store.store import Store

T = TypeVar("T")


class Archive:
    """It changes no file. One that is damaged or too new reads as absent, and is named in `problems`."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self.stores = list(stores)
        self.problems: dict[str, str] = {}
        """For each message, the same without this machine's folders."""
        self.unreadable: set[tuple[str, str]] = set()
        """(fingerprint, run id)."""

    def plans(self) -> list[Plan]:
        """The latest first. A sweep that was run on two machines is there twice."""
        plans = [self._read(store, Store.read_plan, name) for store in self.stores for name in store.sweep_ids()]
        return sorted(filter(None, plans), key=lambda plan: (plan.started, plan.sweep_id), reverse=True)

    def data_info(self, data_key: str) -> DataInfo | None:
        return self._first(Store.read_data_info, data_key)

    def data_pictures(self, fingerprint: str) -> list[Picture]:
        return self._first(Store.read_data_pictures, fingerprint) or []

    def pictures(self, record: Record) -> list[Picture]:
        return self._first(Store.read_pictures, record, among=self._holding(record)) or []

    def record(self, fingerprint: str, run_id: str) -> Record | None:
        """A run that failed on one machine may have finished on another."""
        found = [
            record for store in self.stores if (record := self._read(store, Store.read_record, fingerprint, run_id))
        ]
        if not found and any(store.run_path(fingerprint, run_id).exists() for store in self.stores):
            self.unreadable.add((fingerprint, run_id))
        return min(found, key=lambda record: record.status == "failed", default=None)

    def run(
        self, fingerprint: str, run_id: str, rule: str | None = None
    ) -> tuple[Record | None, dict[str, Predictions]]:
        """The record, and if it is done its predictions at the rule's stopping point. If those are lost, neither."""
        record = self.record(fingerprint, run_id)
        if record is None or record.status != "done":
            return record, {}
        for store in self.stores:
            copy = self._read(store, Store.read_record, fingerprint, run_id)
            if (
                copy
                and copy.status == "done"
                and (predictions := self._read(store, Store.read_predictions, copy, rule))
            ):
                return copy, predictions
        self.unreadable.add((fingerprint, run_id))
        return None, {}

    def _holding(self, record: Record) -> list[Store]:
        key = record.fingerprint, record.run_id
        return [store for store in self.stores if self._read(store, Store.read_record, *key) == record]

    def _first(self, read: Callable[..., T], key: object, among: list[Store] | None = None) -> T | None:
        return next((found for store in among or self.stores if (found := self._read(store, read, key))), None)

    def _read(self, store: Store, read: Callable[..., T], *key: object) -> T | None:
        try:
            return read(store, *key)
        except (DamagedFile, NewerFormat) as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename} cannot be read ({error.strerror})"
        self.problems[message] = message.replace("\\", "/").removeprefix(f"{store.folder.as_posix()}/")
        return None


def warn_of_empty_folders(results: Sequence[Path], suites: Collection[str]) -> None:
    """Of several, one that adds nothing is probably the wrong one."""
    for folder in results:
        if len(results) > 1 and not any(any((folder / suite).glob("runs/*/*.json")) for suite in suites):
            above = " Give the folder above it." if (folder / "runs").is_dir() else ""
            warn(f"{folder} holds no records of {listed(suites)}, and adds nothing.{above}")
