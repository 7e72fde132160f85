"""The real programs that read a report: the command line, pdflatex and Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from shortcut_bench.cli import main

CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


def report(store, *options):
    return main(["report", "--suite", store.folder.name, "--results", str(store.folder.parent), *map(str, options)])


def build_paper(store, sweep_id, items, *options):
    """From a spec that pins the sweep as `patch`. Returns the exit status and the paper's folder."""
    spec = store.folder.parents[1] / "paper.toml"
    spec.write_text(f'results = "results"\n[sweeps.patch]\nsuite = "made_up"\nid = {sweep_id!r}\n{items}', "utf-8")
    paper = spec.with_name("paper")
    return main(["report", "--spec", str(spec), "--out", str(paper), *options]), paper


def outputs(folder):
    """Every file that a report wrote, by name."""
    files = [path for pattern in ("[!.]*", "figures/*", "tables/*") for path in folder.glob(pattern) if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    (pytest.fail if os.environ.get("SHORTCUT_BENCH_REQUIRE_TOOLS") == "1" else pytest.skip)(f"{names[0]} is absent")


def typeset(folder, body, options=""):
    """Compile with booktabs alone. Returns pdflatex's log and the PDF's text, or None if it failed."""
    (folder / "paper.tex").write_text(
        f"\\documentclass[{options}]{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\n\\end{{document}}\n"
    )
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=120)
    if done.returncode:
        return done.stdout, None
    command = [program("pdftotext"), "-layout", "paper.pdf", "-"]
    return done.stdout, subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def in_browser(page, script, folder, width):
    """Open the page in a frame of this width, run the body of a function of `document`, and return its result."""
    harness = folder / "harness.html"
    harness.write_text(
        f"<meta charset=utf-8><pre id=answer></pre><script>function look(document, window) {{{script}}}</script>"
        f'<iframe width={width} height=800 srcdoc="{html.escape(page.read_text(encoding="utf-8"))}" '
        'onload="answer.textContent = JSON.stringify(look(this.contentDocument, this.contentWindow))"></iframe>',
        encoding="utf-8",
    )
    command = [program("chromium", "chromium-browser", "google-chrome"), *CHROMIUM_FLAGS]
    command += [*["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={folder / f'profile-{width}'}"]
    done = subprocess.run(
        [*command, "--dump-dom", harness.as_uri()], capture_output=True, encoding="utf-8", timeout=120
    )
    return json.loads(html.unescape(re.search(r'<pre id="answer">(.*?)</pre>', done.stdout, re.S)[1]))
