"""Input past a stated limit is refused at once, in a process whose memory and CPU time are capped."""

import gzip
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")]
CAPPED = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from shortcut_bench import InputError
from shortcut_bench.datasets.preparation import prepare, resolve
try:
    prepare(*resolve(json.loads(sys.argv[1]), {}, here := pathlib.Path()), here, here / "cache")
except InputError as error:
    print(error)
"""
LABELS = ["a", "b"] * 10
IN_A_COLUMN = '"source": "table", "feature_columns": ["x"], "file": '


def wide_array(folder):
    (folder / "t.csv").write_text("\n".join(["label", *LABELS]))
    np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (20, 10_000_000))
    return '"source": "table", "file": "t.csv", "features": "x.npy"'


def wide_parquet(folder):
    vectors = pa.FixedSizeListArray.from_arrays(np.zeros(20 * 250_000, np.int8), 250_000)
    pq.write_table(pa.table({"label": LABELS, "x": vectors}), folder / "t.parquet")
    return IN_A_COLUMN + '"t.parquet"'


def lines_with(cell):
    def write(folder):
        (folder / "t.jsonl").write_text("".join(f'{{"label": "{label}", "x": {cell}}}\n' for label in LABELS))
        return IN_A_COLUMN + '"t.jsonl"'

    return write


def many_columns(folder):
    (folder / "t.csv").write_text("label,x" + ",c" * 10_000_000 + "\na,1\n")
    return IN_A_COLUMN + '"t.csv"'


def many_rows(folder):
    (folder / "t.csv").write_text("label,x\n" + "a,1\n" * 5_000_100)
    return IN_A_COLUMN + '"t.csv"'


def gzip_of_two_gigabytes(folder):
    (folder / "t.csv.gz").write_bytes(gzip.compress(b"a" * 10_000_000) * 200)
    return IN_A_COLUMN + '"t.csv.gz"'


def deep_folders(folder):
    folder.joinpath("photos", *"a" * 300).mkdir(parents=True)
    return '"source": "folders", "images": "photos"'


@pytest.mark.parametrize(
    ("write", "limit"),
    [
        (wide_array, "limit is 200,000"),
        (wide_parquet, "limit is 200,000"),
        (lines_with("[" + "0," * 200_000 + "0]"), "limit is 200,000"),
        (lines_with("[" * 500 + "1" + "]" * 500), "limit is one level"),
        (lines_with('{"a":' * 100_000 + "1" + "}" * 100_000), "limit is one level"),
        (many_columns, "limit is 100,000"),
        (many_rows, "limit is 5,000,000"),
        (gzip_of_two_gigabytes, "limit of 1,000,000,000 bytes"),
        (deep_folders, "limit is 50"),
    ],
    ids=["array", "parquet", "vector", "nested lists", "nested objects", "columns", "rows", "gzip", "folders"],
)
def test_input_past_a_limit_is_refused_in_seconds_and_in_little_memory(tmp_path, write, limit):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, f"{{{write(tmp_path)}}}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and limit in done.stdout and len(done.stdout) < 2000, (
        done.stderr[-2000:] + done.stdout[:500]
    )
