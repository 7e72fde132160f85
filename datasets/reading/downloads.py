"""Fetching a public file. Nothing gets its final name until its checksum is right.

torchvision's downloader imports torch and leaves a bad file under the final name. pooch has no mirrors, no lock between
processes and no way to tell a quota's web page from a damaged file, which is most of what stands here.
"""

import hashlib
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from rich.progress import DownloadColumn, Progress

from shortcut_bench.core.console import console, say
from shortcut_bench.core.files import replacing
from shortcut_bench.core.machine import OFFLINE, is_offline
from shortcut_bench.store.cache.locks import locked

_TIMEOUT_SECONDS = 20


class NotFetched(Exception):
    """The message is the cause, as a clause."""


def download(urls: Sequence[str], target: Path, md5: str) -> None:
    """Try each address in turn. The checksum is MD5 because that is what these data sets publish."""
    if is_offline():
        raise NotFetched(f"{OFFLINE} is set")
    causes = []
    try:
        with locked(target.with_name(f".{target.name}.lock"), f"another download of {target.name}"):
            for leftover in target.parent.glob(f".{target.name}.*.tmp"):
                leftover.unlink()
            for url in urls:
                if target.exists():
                    return
                try:
                    return _download(url, target, md5)
                except (NotFetched, OSError, HTTPException) as error:
                    causes.append(f"{url}: {getattr(error, 'reason', error)}")
    except OSError as error:
        raise NotFetched(f"{target.parent} cannot be written ({error.strerror})") from None
    raise NotFetched("; ".join(causes))


def is_web_page(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml"))


def _download(url: str, target: Path, md5: str) -> None:
    say(f"Downloading {target.name} from {url}")
    checksum = hashlib.md5(usedforsecurity=False)
    columns = *Progress.get_default_columns(), DownloadColumn()
    with (
        urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
        replacing(target) as temporary,
        temporary.open("wb") as file,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task(target.name, total=response.length)
        while block := response.read(1 << 20):
            if file.tell() == 0 and is_web_page(block):
                raise NotFetched("it sent a web page, as Google Drive does when its download quota is spent")
            file.write(block)
            checksum.update(block)
            progress.advance(task, len(block))
        if checksum.hexdigest() != md5:
            raise NotFetched("the file was cut short or has the wrong checksum")
