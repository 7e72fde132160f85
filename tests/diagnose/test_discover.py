"""`discover` as users call it."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from report_tools import in_browser

import shortcut_bench as sb
from shortcut_bench.cli import main
from shortcut_bench.diagnose.discover import search, views
from shortcut_bench.diagnose.discover.pictures import occlusion
from shortcut_bench.diagnose.loaded_model import load_model
from shortcut_bench.diagnose.subject import examining

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[2]
CLASSES = ["-1", "<b>=dog"]
MODEL = """
import torch

def load():
    linear = torch.nn.Linear(192, 1)
    linear.load_state_dict({"weight": 10.0 * (torch.arange(192) == 0)[None], "bias": torch.tensor([-8.0])})
    return torch.nn.Sequential(torch.nn.Flatten(), linear)
"""


@pytest.fixture
def photos(tmp_path, monkeypatch, plain_environment):
    """The model sees only a red corner, which misleads on a fifth of the images. Returns the truth."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(views, "_SHALLOW_STEPS", 40)
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    marks = labels ^ (random.random(400) < 0.2)
    pixels = random.integers(60, 120, (400, 8, 8, 3), np.uint8)
    pixels[marks == 1, :2, :2], pixels[labels == 1, 5:] = (255, 0, 0), pixels[labels == 1, 5:] + 30
    files = [f"{CLASSES[label]}/{at}.png" for at, label in enumerate(labels)]
    for file, image in zip(files, pixels, strict=True):
        Path("photos", file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("photos", file))
    Path("model.py").write_text(MODEL)
    return pd.DataFrame({"file": files, "label": np.array(CLASSES)[labels], "mark": marks})


def discover(*words):
    return main(
        ["discover", "--model", "model.py:load", "--images", "photos", "--encoder", "none", "--words", "none", *words]
    )


def test_unsplit_folders_get_a_suite_only_with_the_flag_and_it_runs(photos, capsys):
    assert discover() == 0 and "--unseen" in capsys.readouterr().err and not Path("found/mend.toml").exists()
    table = pd.read_csv("found/images.csv")
    assert list(table) == ["file", "label", "prediction", "slice", "group"]
    table = table.assign(file=table.file.str.removeprefix("./")).merge(photos, on=["file", "label"])
    assert len(table) == 400 and ((table.group == "like_<b>=dog") == table.mark).all()
    assert (table.slice.notna() == (table.label != table.prediction)).all()
    assert pd.read_csv("found/slices.csv").query("flagged")["count"].sum() == table.slice.count()
    audit = "audit --table found/images.csv --label-column label --attributes group --path-column file --images photos"
    assert main([*audit.split(), "--model", "model.py:load"]) == 0 and pd.read_csv("audit/audit.csv").flagged.all()

    Path("found/images.csv").write_text("my corrections")
    assert discover("--unseen") == 0 and next(Path("found").glob("*.edited")).read_text() == "my corrections"
    assert main(["--suite", "found/mend.toml", "--methods", "dfr", "--device", "cpu"]) == 0
    worst = sb.load_results("results/mend").query("metric == 'worst_group_accuracy' and distribution == 'all'")
    assert worst["mean"].tolist() == [0, 100] and "model-labelled" in Path("results/mend/table.tex").read_text()


def test_the_page_shows_pictures_unless_it_is_private(photos, tmp_path):
    script = """return [document.querySelector("h1").textContent, document.body.innerText, document.images.length,
        [...document.images].every((image) => image.naturalWidth), document.documentElement.scrollWidth]"""
    seen = []
    for flags in ([], ["--private"]):
        assert discover(*flags) == 0
        seen.append(in_browser(tmp_path / "found/discover.html", script, tmp_path, 380))
    (answer, text, *shown), (_, private_text, *privately_shown) = seen
    assert answer.startswith("The model is right on 0% of") and "images of <b>=dog" in text
    assert "holds some of your pictures" in text and "need not be a shortcut" in text and shown[:2] == [40, True]
    assert "none of your pictures" in private_text and privately_shown[0] == 4 and shown[2] <= 380


def test_a_grain_survives_the_shrinking_of_large_images():
    flat = np.full((2, 1, 256, 256), 128, np.uint8)
    flat[1, :, ::2] += 6
    flat[1, :, 1::2] -= 6
    plain, grainy = views._small(flat).float().mean((2, 3))
    assert abs(plain[0] - grainy[0]) < 1 and grainy[1] > plain[1] + 50


def test_occlusion_shows_the_corner(photos):
    file = Path("photos", photos.query("mark == 1").file.iloc[0])
    with examining(None, {"model": "model.py:load", "images": "photos", "device": "cpu"}) as subject:
        model = load_model(subject)
    heat = occlusion(model, torch.tensor(np.array(Image.open(file))).permute(2, 0, 1), torch.zeros(3, 8, 8).byte())
    assert heat[0, 0] == 1 and heat[2:].max() == heat[:, 2:].max() == 0


def test_scores_that_have_nothing_to_do_with_the_images_flag_nothing_and_clear_an_old_suite(photos):
    assert discover("--unseen") == 0 and Path("found/mend.toml").exists()
    table = photos.assign(p=np.random.default_rng(1).random(400))
    options = {"label_column": "label", "path_column": "file", "images": "photos", "encoder": None}
    found = sb.discover(table, score_column="p", out="found", **options)
    assert not found.slices.flagged.any() and not Path("found/mend.toml").exists()
    assert pd.read_csv("found/images.csv")[["slice", "group"]].isna().all().all()


def test_images_inside_a_table_keep_their_splits_and_what_is_out_of_reach_is_named(photos, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    splits = np.array(["train", "val", "val", "val", "test"])[np.arange(400) % 5]
    photos.assign(split=splits, image=[Path("photos", file).read_bytes() for file in photos.file]).to_parquet(
        "a.parquet"
    )
    options = {"label_column": "label", "image_column": "image", "split_column": "split", "out": "found"}
    found = sb.discover("a.parquet", model="model.py:load", **options)
    assert found.searched == 240 and (found.images.split == splits).all()
    assert ((found.images.group == "like_<b>=dog") == photos.mark).all()
    assert sum("It did without" in note for note in found.notes) == 2
    assert main(["--suite", "found/mend.toml", "--methods", "dfr", "--device", "cpu"]) == 0


def marked_splits(photos, names):
    return photos.assign(split=np.array(names)[np.arange(400) // 2 % len(names)])


@pytest.mark.parametrize("names", [None, ("train", "test", "test", "test")])
def test_nothing_is_fitted_on_the_suites_test_images_or_on_their_copies(photos, monkeypatch, names):
    for file, copy in zip(photos.file[:40], photos.file[42:82], strict=True):
        shutil.copy(Path("photos", file), Path("photos", copy))
    fitted, train = [], views.Viewer.train_shallow
    monkeypatch.setattr(
        views.Viewer, "train_shallow", lambda own, small, *rest: (fitted.extend(small), train(own, small, *rest))
    )
    given = {"table": marked_splits(photos, names), "split_column": "split"} if names else {"unseen": True}
    sb.discover(model="model.py:load", images="photos", encoder=None, words=None, out="found", **given)
    tested = {(255 * x).round().byte().numpy().tobytes() for x, _ in sb.load_splits("found/mend.toml")["test_test"]}
    assert len(tested) > 100 < len(fitted) and not tested & {image.numpy().tobytes() for image in fitted}


def test_copies_of_a_few_images_are_no_evidence(photos):
    for file, source in zip(photos.file[10:], [*photos.file[:10]] * 39, strict=True):
        shutil.copy(Path("photos", source), Path("photos", file))
    with pytest.raises(sb.InputError, match="fewer than 20 distinct images"):
        sb.discover(model="model.py:load", images="photos", encoder=None)


def test_a_model_far_below_chance_stops_it_and_the_message_has_the_order(photos, capsys):
    Path("model.py").write_text(MODEL.replace("10.0", "-10.0").replace("-8.0", "8.0"))
    assert discover("--unseen") == 2 and "its scores fit <b>=dog, -1" in capsys.readouterr().err
    assert discover("--unseen", "--classes", "<b>=dog,-1") == 0 and Path("found/mend.toml").exists()


def test_a_patient_in_two_splits_is_refused(photos):
    table = marked_splits(photos, ("train", "val", "test")).assign(who=np.arange(400) // 4)
    with pytest.raises(sb.InputError, match="who '0' is in the validation split here, and in the training split"):
        sb.discover(table, model="model.py:load", images="photos", split_column="split", patient_column="who")


def test_an_attribute_that_may_be_the_real_cue_gets_no_suite(photos, monkeypatch):
    monkeypatch.setattr(search, "tells_classes_apart", lambda *_: False)
    found = sb.discover(model="model.py:load", images="photos", unseen=True, encoder=None, words=None, out="found")
    assert (
        found.slices.flagged.any() and "may be the real cue" in found.next_step and not Path("found/mend.toml").exists()
    )


def test_a_backslash_in_a_folders_name_reaches_the_suite(photos):
    Path("photos/<b>=dog").rename("photos/big\\dog")
    Path("photos").rename("my\\photos")
    assert discover("--unseen", "--images", "my\\photos") == 0
    assert sb.load_splits("found/mend.toml")["train"].classes == ["-1", "big\\dog"]


@pytest.mark.parametrize("name", ["slices.csv", "images.csv", "discover.html", "mend.toml"])
def test_a_file_that_it_did_not_write_is_replaced_only_by_force(photos, capsys, name):
    Path("found").mkdir()
    Path("found", name).write_text("mine")
    assert discover() == 2 and "--force" in capsys.readouterr().err and Path("found", name).read_text() == "mine"
    assert name != "slices.csv" or discover("--force") == discover() == 0


@pytest.mark.network
def test_a_pretrained_encoders_features_are_kept(photos, monkeypatch):
    monkeypatch.delenv("SHORTCUT_BENCH_OFFLINE")
    options = {"model": "model.py:load", "images": "photos", "encoder": "timm:resnet18.a1_in1k", "words": None}
    try:
        first = sb.discover(**options, cache="cache")
    except sb.InputError as error:
        pytest.skip(str(error))
    parts = sorted(Path("cache/features").rglob("*.npz"))
    assert (
        sb.discover(**options, cache="cache").images.equals(first.images) and "a pretrained encoder" in first.notes[0]
    )
    assert parts and parts == sorted(Path("cache/features").rglob("*.npz"))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--classes", "a,b"], "which is not in --classes"),
        (["--out", "photos/found"], "among the images"),
        (["--path-column", "file"], "there is no table"),
        (["--images", "photos/-1"], "--class-pattern"),
        (["--patient-pattern", r"(png)"], "patient"),
        (["--encoder", "timm:./nowhere"], "--encoder"),
    ],
)
def test_bad_input_is_refused_with_its_cure(photos, capsys, words, said):
    assert discover(*words) == 2 and said in capsys.readouterr().err and not Path("found/images.csv").exists()


def test_the_manuals_commands_find_the_marker_and_mend_the_model(tmp_path, monkeypatch, plain_environment):
    monkeypatch.chdir(tmp_path)
    [commands] = re.findall(r"```bash\n(.*?)```", (CHECKOUT / "docs/discover.md").read_text("utf-8"), re.DOTALL)
    make, find, mend = (shlex.split(line)[1:] for line in commands.replace("\\\n", "").splitlines())
    monkeypatch.setattr(sys, "argv", make)
    runpy.run_path(str(CHECKOUT / make[0]), run_name="__main__")
    assert main([*find[1:], "--encoder", "none", "--words", "none"]) == main([*mend[1:], "--device", "cpu"]) == 0
    found = pd.read_csv("clinic/found/images.csv")
    found = found.assign(file=found.file.str.rpartition("/")[2]).merge(pd.read_csv("clinic/labels.csv"), on="file")
    assert len(found) == 1000 and ((found.group == "like_ill") == (found.machine == "portable")).all()
    worst = sb.load_results("results/mend").query("metric == 'worst_group_accuracy' and distribution == 'all'")
    assert worst.set_index("method")["mean"]["dfr"] > 80 > 20 > worst["mean"].iloc[0]
