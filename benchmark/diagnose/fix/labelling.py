"""The page on which the user labels images. It shows the next one only when the last answer is on disk."""

import json
import secrets
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock, Thread
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import torch

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.datasets.reading.cells import likeness, tidied
from shortcut_bench.diagnose.discover.pictures import as_png
from shortcut_bench.diagnose.discover.suite import as_cell, files_of, images_csv
from shortcut_bench.diagnose.fix.answers import CANNOT_TELL, MOST_VALUES, Answers
from shortcut_bench.diagnose.fix.attribute import Attributes
from shortcut_bench.methods.shared.label_spreading import ROUNDS

ANSWERS, _NAMES = "answers.csv", ".names.json"
_MOST_BYTES, _SHOWN_SIDE = 10_000, 448


class Message(msgspec.Struct):
    """From the page. An empty one asks only how things stand."""

    names: list[str] | None = None
    row: int | None = None
    value: str = ""
    undo: bool = False
    finish: bool = False


class Interview:
    def __init__(self, attributes: Attributes, answers: Answers, budget: int, out: Path) -> None:
        self._attributes, self.answers, self._out = attributes, answers, out
        self._files, self._budget = files_of(attributes.viewer.model.subject), min(budget, len(attributes.search.rows))
        # A value may have been named and not yet used.
        named = json.loads((out / _NAMES).read_bytes()) if answers and (out / _NAMES).exists() else []
        self._names = list(dict.fromkeys([*named, *filter(None, answers.values())]))
        self._waiting: list[int] = []
        self.is_over = False
        self._choose()

    def reply(self, message: Message) -> dict[str, Any]:
        if message.names is not None:
            self._name([name for name in map(tidied, message.names) if name])
        # An answer about any other image comes from a second tab, or has been sent twice.
        elif self._waiting[:1] == [message.row] and message.value in ("", *self._names):
            self._save(self.answers | {self._waiting[0]: message.value})
            del self._waiting[0]
            self._choose()
        elif message.undo and self.answers:
            *kept, (row, _) = self.answers.items()
            self._save(dict(kept))
            self._waiting.insert(0, row)
        self.is_over |= message.finish
        state = {"names": self._names, "answered": len(self.answers), "budget": self._budget, "over": self.is_over}
        if self.is_over:
            return state
        pixels = self._attributes.viewer.pixels(np.array(self._waiting[:1]))
        return state | {"row": self._waiting[0], "picture": as_png(torch.tensor(pixels[0]) / 255, _SHOWN_SIDE)}

    def _name(self, names: list[str]) -> None:
        """A new name on the line of one that is gone renames it."""
        if odd := [name for name in names if name.casefold() in CANNOT_TELL or as_cell(name) != name]:
            raise InputError(f'"{odd[0]}" cannot be a value. Start with a letter or digit; the key 0 is "cannot tell".')
        if not 2 <= len(set(map(likeness, names))) == len(names) <= MOST_VALUES:
            raise InputError(f"Give 2 to {MOST_VALUES} different values, one on each line.")
        lines = zip(self._names, names, strict=False)
        renamed = {old: new for old, new in lines if old not in names and new not in self._names}
        answers = {row: renamed.get(value, value) for row, value in self.answers.items()}
        if lost := sorted(set(answers.values()) - {"", *names}):
            raise InputError(f'Some answers are "{lost[0]}". Keep that line, or rename it.')
        self._save(answers)
        write_atomically(self._out / _NAMES, json.dumps(names))
        self._names = names

    def _choose(self) -> None:
        if not self._waiting and (left := self._budget - len(self.answers)) > 0:
            self._waiting = self._attributes.questions(self.answers, min(left, -(-self._budget // ROUNDS)))
        self.is_over = not self._waiting

    def _save(self, answers: Answers) -> None:
        if answers:
            table = pd.DataFrame({"file": self._files[list(answers)], "group": list(answers.values())})
            write_atomically(self._out / ANSWERS, images_csv(table))
        else:
            (self._out / ANSWERS).unlink(missing_ok=True)
        self.answers = answers


def serve(interview: Interview, page: str, port: int) -> None:
    """Until the interview is over. The address holds a secret, as a cluster's other users can reach loopback too."""
    path, one_at_a_time = f"/{secrets.token_urlsafe(16)}", Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._send(200, page, "text/html") if self.path == path else self.send_error(404)

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if self.path != path or not length.isdecimal() or int(length) > _MOST_BYTES:
                return self.send_error(404 if self.path != path else 413)
            content = self.rfile.read(int(length))
            with one_at_a_time:
                try:
                    self._send(200, json.dumps(interview.reply(msgspec.json.decode(content, type=Message))))
                except (InputError, msgspec.DecodeError, OSError) as error:
                    self._send(400, json.dumps({"error": str(error)}))
                if interview.is_over:
                    Thread(target=self.server.shutdown).start()

        def _send(self, status: int, text: str, kind: str = "application/json") -> None:
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(text.encode(errors="replace"))

        def log_message(self, *_: Any) -> None:
            pass

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}).\nLeave --port out, and a free one is taken.") from None
    with server:
        say(f"Say what the shortcut is at http://127.0.0.1:{server.server_port}{path}")
        say("Every answer is saved at once. After Ctrl-C, the same command goes on where you stopped.")
        server.serve_forever(0.1)
