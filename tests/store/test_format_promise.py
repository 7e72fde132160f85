"""Results that format 1 wrote must read for ever. Never regenerate these samples of the first release.

Each is a real run, of the command in its plan.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from made_up_records import cell
from PIL import Image
from report_tools import outputs, report
from sklearn.metrics import accuracy_score

import shortcut_bench
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.store.store import Store

STORED = Store(Path(__file__).parent / "releases" / "format_1")
TABLE_6 = Store(STORED.folder.with_name("778c784"))


@pytest.mark.slow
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


def test_the_first_release_s_table_keeps_its_figures(store):
    shutil.copytree(TABLE_6.folder, store.folder)
    assert report(store) == 0
    figures = ["method", "distribution", "metric", "mean", "ci_low", "ci_high", "given", "class_balanced", "rule"]
    then, now = (pd.read_csv(each.folder / "table.csv")[figures] for each in (TABLE_6, store))
    assert len(then.merge(now)) == len(then)


@pytest.mark.slow
def test_the_first_release_s_models_give_their_stored_scores(tmp_path):
    plan = find_plan(TABLE_6)
    settings = {f"data.{key}": value for key, value in plan.variants[0].data.items() if value is not None}
    images = torch.stack(
        [image for image, _ in shortcut_bench.load_splits(settings=settings, cache=tmp_path)["test_anti"]]
    )
    for run in plan.runs():
        (path,) = TABLE_6.folder.glob(f"runs/*/{run.run_id}.npz")
        with np.load(path) as arrays, torch.no_grad():
            scores = shortcut_bench.load_model(TABLE_6.folder, run.row.name)(images).numpy()
            assert scores == pytest.approx(arrays["test_anti.scores"], rel=1e-3, abs=1e-3), run.row.name
