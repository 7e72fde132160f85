"""Write the folder 778c784/ from that release. With a checkout of it installed, run:

    python tests/releases/write_pins.py

With SHORTCUT_BENCH_DATA set it also pins the real data's fingerprints; otherwise it keeps those that are there.
A test that fails is never mended by running this on later code, so it refuses to.
"""

import json
import os
import re
import shutil
import sys
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import observe
from pinned_inputs import write_data

from shortcut_bench.records.plan import Row

SOURCE_DIGEST = "bf284aa8ed0bc3dc"
SUITES = [
    "digits_patch", "celeba_patch", "celeba_blond_gender", "celeba_attractive_smiling", "colored_mnist", "mf_dominoes",
    "chest_xray", "waterbirds",
]  # fmt: skip
ALL_ROWS = ["all", "chroma_swap_no_swap", "chroma_swap_cross_entropy", "chroma_swap_no_consistency"]
REAL_SUITES = ["celeba_blond_gender", "waterbirds"]


def source_digest() -> str:
    folders = [Path(import_module(f"shortcut_bench{part}").__file__).parent for part in ("", ".methods", ".datasets")]
    files = {file for folder in folders for pattern in ("*.py", "*.toml") for file in folder.rglob(pattern)}
    return sha256(b"".join(sorted(file.read_bytes().replace(b"\r\n", b"\n") for file in files))).hexdigest()[:16]


def was_corrected(preset: str, row: Row) -> bool:
    """The `paper` results of an MLP head on a frozen VAE code were corrected after 778c784, and have new ids."""
    config = row.candidates[0].config
    if row.method in ("chroma_z2", "naive_independent"):
        return preset == "paper" and config["method"]["head"] == "mlp"
    return preset == "paper" and row.method == "chroma_z1" and config["training"]["class_balanced"]


def pins(folder: Path) -> dict:
    def new() -> Path:
        return Path(mkdtemp(dir=folder))

    root = write_data(new())
    found = {"run_ids": {}}
    for suite in SUITES:
        for preset in ("quick", "paper"):
            rows = [
                row.name
                for row in observe.plan_of(suite, preset, root, ALL_ROWS).rows
                if not was_corrected(preset, row)
            ]
            found["run_ids"][f"{suite} {preset}"] = observe.run_ids(suite, preset, root, rows)
    found["settings_ids"] = {suite: observe.plan_of(suite, "quick", root).settings_id for suite in SUITES}
    found["sweep_ids"] = [
        observe.plan_of("digits_patch", "quick", root, trials=trials).sweep_id for trials in (None, 3)
    ]
    found["fingerprints"] = {case: observe.fingerprint(case, root, new()) for case in observe.DATA}
    found |= observe.with_plugins(new(), [*found["run_ids"]["digits_patch quick"], *observe.EXTRA_ROWS, "own_method"])

    found["real_data"] = json.loads(observe.PINS.read_bytes())["real_data"] if observe.PINS.exists() else {}
    for suite in REAL_SUITES if (real := os.environ.get("SHORTCUT_BENCH_DATA")) else ():
        found["real_data"][suite] = {
            "bytes_of_images": observe.bytes_of_images(Path(real, suite.partition("_")[0])),
            "fingerprint": observe.data_info(suite, Path(real), new())["fingerprint"],
        }
    return found


def write_results(folder: Path) -> None:
    assert observe.run_stored_command(folder) == 0
    shutil.rmtree(observe.STORED, ignore_errors=True)
    for name in ("sweeps", "data", "runs"):
        shutil.copytree(folder / "digits_patch" / name, observe.STORED / name)
    shutil.copy(folder / "digits_patch/table.csv", observe.STORED)


if __name__ == "__main__":
    if source_digest() != SOURCE_DIGEST:
        sys.exit("error: the installed shortcut_bench is not 778c784.\nInstall a checkout of that commit.")
    os.environ |= {"SHORTCUT_BENCH_OFFLINE": "1", "SHORTCUT_BENCH_FIGURES": "0"}
    with TemporaryDirectory() as temporary:
        text = json.dumps(pins(Path(temporary)), indent=1)
        write_results(Path(temporary) / "results")
    # A list of plain values on one line.
    observe.PINS.write_text(re.sub(r"\[[^\[{]*?\]", lambda match: json.dumps(json.loads(match[0])), text) + "\n")
