"""The checks of one machine, in order."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.filesize import decimal

from shortcut_bench.checks.doctor import prerequisites, short_runs
from shortcut_bench.checks.doctor.check import Check, checked
from shortcut_bench.launch.launch import Site
from shortcut_bench.suites.planning import Request


@dataclass(frozen=True)
class Examination:
    site: Site
    request: Request
    device_was_chosen: bool

    def of_storage(self) -> Iterator[Check]:
        """What a login node needs too."""
        request, folders, needed = self.request, self.site.folders, 0

        def data() -> str:
            nonlocal needed
            needed = prerequisites.data_bytes(request)
            return f"The data of {request.suite} is there. Prepared for `{request.preset}`, it takes {decimal(needed)}."

        yield (found := checked("data", data))
        yield (weights := checked("weights", lambda: prerequisites.weights(request)))
        if found.ok and weights.ok:  # Planning needs both, and would only repeat their faults.
            yield checked("settings", lambda: prerequisites.settings(request))
        yield checked("disk", lambda: prerequisites.disk(folders, needed))
        yield checked("locks", lambda: prerequisites.locks(folders))

    def of_everything(self) -> Iterator[Check]:
        site = self.site
        yield (torch := checked("torch", lambda: prerequisites.torch_and_driver(site.device, self.device_was_chosen)))
        yield from self.of_storage()
        if torch.ok and site.device == "cuda":
            yield checked("fast path", lambda: short_runs.fast_path(site.folders.cache))
        if torch.ok or site.device == "cpu":
            yield checked("methods", lambda: short_runs.short_runs(site))
