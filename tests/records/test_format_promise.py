"""Results that format 1 wrote must read for ever. Never regenerate `stored/format_1`; a new format adds a folder.

It is a real run, of the command in its plan.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up_records import cell
from PIL import Image
from report_tools import outputs, report
from sklearn.metrics import accuracy_score

import shortcut_bench
from shortcut_bench.records.store import Store
from shortcut_bench.reporting.results.sweeps import find_plan

STORED = Store(Path(__file__).parent / "stored" / "format_1")


def test_format_1_still_gives_its_whole_report(figures, tmp_path, capsys):
    store = Store(shutil.copytree(STORED.folder, tmp_path / "digits_patch"))
    assert report(store) == 0
    assert "warning" not in capsys.readouterr().err
    assert {"figures/data.png", "figures/curves.pdf", "report.html", "table.tex"} <= set(outputs(store.folder))
    for run in find_plan(store).runs():
        (path,) = store.folder.glob(f"runs/*/{run.run_id}.npz")
        with np.load(path) as arrays:
            expected = accuracy_score(arrays["test_anti.labels"], arrays["test_anti.scores"].argmax(axis=1))
        assert float(cell(store.folder, run.row.name)["mean"]) == pytest.approx(100 * expected, abs=1e-3)
    assert cell(store.folder, "majority")["collapsed"] == "true"


def test_a_format_1_model_still_loads_and_still_falls_for_the_patch():
    plain = np.zeros((16, 16, 3), np.uint8)
    plain[2:14, 6:10] = 200
    patched = plain.copy()
    patched[12:, 12:] = (0, 0, 255)
    model = shortcut_bench.load_model(STORED.folder, "naive_class")
    assert model.predict([Image.fromarray(plain), Image.fromarray(patched)]) == ["0-4", "5-9"]
