"""What users stored with a release opens whole. Never regenerate a sample: a new release adds one.

`releases/607d20b.tar.xz` is a small study that that commit ran on made-up data: four suite files, their results and
their pack. Beside them lie each `table.csv` as it was written, and what each row's model answered to four inputs.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import shortcut_bench as sb
from shortcut_bench.cli import main

pytestmark = pytest.mark.usefixtures("no_figures", "own_registries")

SUITES = {
    "tuned": ("tuned.toml", {"plugins": ["mine.py"]}),
    "frozen": ("frozen.toml", {"plugins": ["encoder.py"], "encoder": "encoder.safetensors"}),
    "mend": ("clinic/found/mend.toml", {"trained": "clinic/model.py:load"}),
    "rows": ("rows.toml", {}),
}
CELL = ["method", "distribution", "metric"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / "releases" / "607d20b.tar.xz") as sample:
        sample.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def table(folder):
    return pd.read_csv(Path(folder, "table.csv")).set_index(CELL).sort_index()


@pytest.mark.parametrize("results", ["results", "pack.zip"])
@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.slow
def test_stored_results_report_the_same_figures(study, suite, results):
    then = table(f"results/{suite}")
    Path(f"results/{suite}/table.csv").unlink()
    assert main(["report", "--suite", suite, "--results", results]) == 0
    now = table(f"{Path(results).stem}/{suite}")
    same = ["mean", "std", "n", "ci_low", "ci_high", "rule", "setting", "given"]
    pd.testing.assert_frame_equal(now[same], then[same], atol=1e-3)


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.slow
def test_stored_models_give_the_same_probabilities(study, suite):
    for row, expected in json.loads(Path("probabilities.json").read_text())[suite].items():
        model = sb.load_model(f"results/{suite}", row, **SUITES[suite][1])
        inputs = torch.tensor(np.random.RandomState(0).rand(4, *model.image_shape), dtype=torch.float32)
        inputs[::2] *= 0.2
        with torch.no_grad():
            np.testing.assert_allclose(model(inputs).softmax(1), expected, atol=1e-4, err_msg=row)


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["tuned", "frozen", "rows"])
@pytest.mark.parametrize("chosen", [False, True])
def test_a_stored_suite_file_runs_all_of_its_rows(study, suite, chosen):
    file = f"results/{suite}/chosen.toml" if chosen else SUITES[suite][0]
    again = sb.run(file, results="again", settings={"local.workers": 1})
    assert set(again.method) == set(table(f"results/{suite}").index.get_level_values("method"))
    assert again["mean"].notna().all()


@pytest.mark.slow
@pytest.mark.parametrize("file", ["clinic/found/mend.toml", "results/mend/chosen.toml"])
def test_a_stored_suite_still_mends_the_model(study, file):
    worst = sb.run(file, results="again").query("metric == 'worst_group_accuracy' and distribution == 'all'")
    worst = worst.set_index("method")["mean"]
    assert worst["dfr"] > worst["my_model"] + 50
