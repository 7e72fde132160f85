import shutil

import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from toys import TINY

import shortcut_bench as sb

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    settings = TINY | {"training.steps": 30, "vae": {"head": "neighbours", "neighbours": 5}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHORTCUT_BENCH_FIGURES", "0")
        table = sb.run(
            methods="naive_class, chroma_z2", settings=settings, results=folder, preset="quick", device="cpu"
        )
    shutil.rmtree(folder / ".cache")
    return folder, table


def test_every_public_name_loads():
    assert all(callable(getattr(sb, name)) for name in sb.__all__)


def test_run_returns_the_rows_of_the_csv(finished):
    folder, table = finished
    saved = pd.read_csv(folder / "digits_patch/table.csv")
    assert table["mean"].tolist() == pytest.approx(saved["mean"].tolist(), abs=0.01)


@pytest.mark.parametrize("method", ["naive_class", "chroma_z2"])
def test_a_loaded_model_scores_what_its_run_scored(finished, tmp_path, method):
    folder, table = finished
    scores = sb.evaluate(sb.load_model(folder / "digits_patch", method), settings=TINY, cache=tmp_path)
    expected = table[table.method == method].pivot(index="distribution", columns="metric", values="mean")
    pd.testing.assert_frame_equal(scores, expected, check_like=True, check_names=False, atol=0.01)


def test_a_loaded_model_predicts_on_image_files(finished, tmp_path):
    model = sb.load_model(finished[0] / "digits_patch", "naive_class")
    images, _ = next(iter(DataLoader(sb.load_splits(settings=TINY, cache=tmp_path)["test_anti"], batch_size=40)))
    files = [tmp_path / f"{index}.png" for index in range(len(images))]
    for file, image in zip(files, images, strict=True):
        Image.fromarray((image * 255).round().byte().permute(1, 2, 0).numpy()).save(file)
    assert model.probabilities(files) == pytest.approx(model(images).softmax(1).detach().numpy(), abs=1e-4)
    assert model.predict(files) == [["0-4", "5-9"][label] for label in model(images).argmax(1)]
    assert len(model.predict([Image.new("L", (90, 50))])) == 1


def test_a_model_that_reads_only_the_patch_scores_100_50_and_0(tmp_path):
    class SeesBlue(nn.Module):
        def forward(self, images):
            assert not self.training
            return torch.stack([torch.full((len(images),), 0.5), images[:, 2, -1, -1] - images[:, 0, -1, -1]], dim=1)

    model = SeesBlue()
    scores = sb.evaluate(model, settings=TINY, cache=tmp_path)
    assert scores["balanced_accuracy"][["train", "neutral", "anti"]].tolist() == [100, 50, 0]
    assert model.training


def test_mistakes_are_input_errors(finished, tmp_path):
    with pytest.raises(sb.InputError, match="one score for each of the 2 classes"):
        sb.evaluate(nn.Flatten(), settings=TINY, cache=tmp_path)
    with pytest.raises(sb.InputError, match="Did you mean naive_class"):
        sb.load_model(finished[0] / "digits_patch", "naive")
    with pytest.raises(sb.InputError, match="seed 3"):
        sb.load_model(finished[0] / "digits_patch", "naive_class", seed=3)
