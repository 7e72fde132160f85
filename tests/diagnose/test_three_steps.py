"""The commands of docs/audit.md, as they stand there."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import shortcut_bench as sb
from shortcut_bench.cli import main

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / "docs/audit.md").read_text("utf-8"), re.DOTALL)


def test_the_manuals_three_steps_find_the_marker_mend_it_and_export_the_result(
    tmp_path, monkeypatch, plain_environment
):
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("bash")).replace("\\\n", "").splitlines():
        _, script, *words = shlex.split(line)
        if script == "run_all.py":
            assert main(words + ["--device", "cpu"] * (words[0] == "--suite")) == 0
        else:
            monkeypatch.setattr(sys, "argv", [script, *words])
            runpy.run_path(str(CHECKOUT / script), run_name="__main__")

    flagged = pd.read_csv("clinic/audit/audit.csv").query("flagged")
    assert list(flagged.attribute) == ["machine"]
    table = sb.load_results("results/clinic")
    worst = table.query("metric == 'worst_group_accuracy' and distribution == 'all'").set_index("method")["mean"]
    assert worst["my_model"] < 20 and worst["dfr"] > 80 and worst["dpe"] > 60
    page = Path("results/clinic/report.html").read_text("utf-8")
    assert re.search(r'class="standing baseline">\s*<span class="name">My model', page)

    Path("clinic/clash.toml").write_text(Path("clinic/clinic.toml").read_text() + '[rows.my_model]\nmethod = "dfr"')
    assert main(["--suite", "clinic/clash.toml"]) == 2

    rows = pd.read_csv("clinic/labels.csv").query("split == 'test'")
    files = [f"clinic/images/{name}" for name in rows.file]
    with pytest.raises(sb.InputError, match=r"model\.py:load.\nName it"):
        sb.load_model("results/clinic", "my_model")
    unchanged = sb.load_model("results/clinic", "my_model", trained="clinic/model.py:load")
    images, own = torch.rand(4, 1, 16, 16), runpy.run_path("clinic/model.py")["load"]()
    assert torch.allclose(unchanged(images).softmax(1)[:, 1:], own(images).sigmoid(), atol=1e-6)
    accuracy = table.query("metric == 'accuracy' and distribution == 'test'").set_index("method")["mean"]
    assert accuracy["my_model"] == pytest.approx(100 * (rows.finding == unchanged.predict(files)).mean(), abs=0.01)

    centred = sb.load_model("results/clinic", "dpe", trained="clinic/model.py:load")
    assert accuracy["dpe"] == pytest.approx(100 * (rows.finding == centred.predict(files)).mean(), abs=0.01)

    Path("clinic/model.py").unlink()
    alone = "import sys; sys.modules['shortcut_bench'] = None\n" + blocks("python")[0]
    printed = json.loads(subprocess.run([sys.executable, "-c", alone], capture_output=True, check=True).stdout)
    predicted = pd.read_csv("scores.csv").iloc[0]
    assert printed == pytest.approx({"healthy": predicted.p_healthy, "ill": predicted.p_ill}, abs=1e-5)
