"""Chromium, driven by its keyboard through chromedriver's WebDriver protocol."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from report_tools import CHROMIUM_FLAGS, program

ENTER, BACKSPACE = "\ue007", "\ue003"
fetch = build_opener(ProxyHandler({})).open


class Browser:
    def __init__(self, address):
        self.address = address

    def ask(self, path, method="POST", **body):
        request = Request(self.address + path, json.dumps(body).encode() if method == "POST" else None, method=method)
        return json.load(fetch(request, timeout=120))["value"]

    def type(self, text):
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.ask("/actions", actions=[{"type": "key", "id": "keyboard", "actions": keys}])

    def value_of(self, expression):
        return self.ask("/execute/sync", script=f"return {expression}", args=[])

    def wait_for(self, text):
        deadline = time.monotonic() + 60
        while text not in (shown := self.value_of("document.body.innerText")):
            assert time.monotonic() < deadline, shown
            time.sleep(0.01)


@contextmanager
def browsing():
    options = {"binary": program("chromium", "chromium-browser", "google-chrome")}
    options["args"] = [*CHROMIUM_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)]
    with subprocess.Popen([program("chromedriver"), "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(found[1] for line in driver.stdout if (found := re.search(r"successfully on port (\d+)", line)))
            browser = Browser(f"http://127.0.0.1:{port}/session")
            session = browser.ask("", capabilities={"alwaysMatch": {"goog:chromeOptions": options}})
            browser.address += f"/{session['sessionId']}"
            try:
                yield browser
            finally:
                browser.ask("", "DELETE")
        finally:
            driver.terminate()
