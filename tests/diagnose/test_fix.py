"""`fix` as users call it, with an encoder that needs no download."""

import base64
import io
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError

import numpy as np
import pandas as pd
import pytest
import torch
from browser import BACKSPACE, ENTER, browsing, fetch
from PIL import Image
from sklearn.linear_model import LogisticRegression

import shortcut_bench as sb
from shortcut_bench.cli import main
from shortcut_bench.diagnose.discover import views
from shortcut_bench.diagnose.fix import attribute, heads, start
from shortcut_bench.diagnose.fix.answers import read_answers
from shortcut_bench.diagnose.fix.findings import scores_of
from shortcut_bench.diagnose.subject import examining

CLASSES = np.array(["<b>cat", "dog"])
OFFLINE = {"encoder": "conv", "text_encoder": None, "size": 8, "ask": False}
MODEL = """
import torch

def load():
    linear = torch.nn.Linear(192, 1)
    linear.load_state_dict({"weight": 10.0 * (torch.arange(192) == 0)[None], "bias": torch.tensor([-8.0])})
    return torch.nn.Sequential(torch.nn.Flatten(), linear, torch.nn.Sigmoid())
"""


def drawn(labels, marks, seed=0):
    """A red corner is plain to see. The class, a brighter lower half, is right about nine times in ten."""
    random = np.random.default_rng(seed)
    pixels = random.integers(60, 120, (len(labels), 8, 8, 3)).astype(float)
    pixels[:, 4:] += (30 * labels + random.normal(0, 12, len(labels)))[:, None, None, None]
    pixels[marks == 1, :2, :2] = (255, 0, 0)
    return pixels.clip(0, 255).astype(np.uint8)


def write_photos(marks_of, count=800):
    labels = np.arange(count) % 2
    marks = marks_of(labels, np.random.default_rng(1).random(count)).astype(int)
    files = [f"{CLASSES[label]}/{at}.png" for at, label in enumerate(labels)]
    for file, image in zip(files, drawn(labels, marks), strict=True):
        Path("photos", file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("photos", file))
    return pd.DataFrame({"file": files, "label": CLASSES[labels], "group": np.array(["none", "red"])[marks]})


def true_worst_group(file="fixed/model.pt2"):
    labels, marks = np.arange(800) % 2, np.arange(800) // 2 % 2
    images = torch.from_numpy(drawn(labels, marks, seed=2)).permute(0, 3, 1, 2) / 255
    right = torch.export.load(file).module()(images).argmax(1).numpy() == labels
    return pd.Series(right).groupby([labels, marks]).mean().min()


def scored(before, after, size=100, moved=0):
    """From how many of each group's images each model gets right. Two classes share the groups equally."""
    groups, places, width = *np.divmod(np.arange(len(before) * size), size), len(before) // 2
    labels, values = np.divmod(groups, width)
    logits = {
        model: torch.eye(2)[np.where((places + shift) % size < np.repeat(rights, size), labels, 1 - labels)]
        for model, rights, shift in (("before", before, 0), ("after", after, moved))
    }
    return scores_of(logits, labels, values, np.arange(len(labels)), [["any"] * width] * 2)


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch, plain_environment):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(views, "_SHALLOW_STEPS", 40)


@pytest.fixture
def truth():
    return write_photos(lambda labels, draws: labels ^ (draws < 0.1))


@pytest.mark.slow
def test_a_clear_mark_is_fixed_with_no_labels_and_a_second_run_resumes(truth, capsys):
    words = ["fix", "photos", "--encoder", "conv", "--text-encoder", "none", "--size", "8"]
    assert main(words) == 0 and "The model is retrained" in capsys.readouterr().out
    assert true_worst_group() > 0.75
    images = pd.read_csv("fixed/images.csv").merge(truth, on="file", suffixes=("", "_true"))
    assert ((images["group"] == "like_dog") == (images["group_true"] == "red")).mean() > 0.99
    assert set(images["group_from"]) == {"model"}
    page = Path("fixed/fix.html").read_text()
    assert "model-labelled" in page and "&lt;b&gt;cat" in page and "<b>cat" not in page

    cached = {path: path.stat().st_mtime_ns for path in Path("fixed/.cache").rglob("*.np[yz]")}
    Path("fixed/images.csv").write_text("my corrections")
    assert main([*words, "--private"]) == 0 and "base64" not in Path("fixed/fix.html").read_text()
    assert cached == {path: path.stat().st_mtime_ns for path in Path("fixed/.cache").rglob("*.np[yz]")}
    assert [path.read_text() for path in Path("fixed").glob("*.edited")] == ["my corrections"]


@pytest.mark.slow
def test_a_stamp_on_one_class_is_fixed_and_the_unseen_group_is_named():
    write_photos(lambda labels, draws: labels & (draws < 0.85))
    found = sb.fix("photos", **OFFLINE)
    assert found.fixed and true_worst_group() > 0.6 and "(<b>cat, like_dog)" in found.warnings[-1]


@pytest.mark.slow
def test_with_no_shortcut_the_plain_model_is_kept_and_labels_of_a_harmless_mark_change_nothing():
    truth = write_photos(lambda labels, draws: draws < 0.5)
    found = sb.fix("photos", **OFFLINE)
    assert not found.fixed and "--labels" in found.needs and true_worst_group() > 0.8
    plain, asked = torch.export.load("fixed/model.pt2").state_dict, pd.read_csv("fixed/to-label.csv")
    assert len(asked) == 200
    asked[["file"]].merge(truth).to_csv("fixed/to-label.csv", index=False)
    found = sb.fix("photos", labels="fixed/to-label.csv", **OFFLINE)
    assert not found.fixed and "kept, as" in found.answer and (found.images["group_from"] == "you").sum() == 200
    assert all(torch.equal(plain[name], each) for name, each in torch.export.load("fixed/model.pt2").state_dict.items())


@pytest.mark.slow
def test_the_users_model_gets_a_new_last_layer_and_is_itself_left_alone(truth):
    Path("model.py").write_text(MODEL)
    model = runpy.run_path("model.py")["load"]()
    found = sb.fix("photos", model=model, labels=truth[:150], encoder="none", text_encoder=None)
    worst = found.scores.query("group == 'worst group'").set_index("model")["accuracy"]
    assert worst["before"] == 0 and found.fixed and true_worst_group() > 0.7
    assert "trained on these images" in found.warnings[0]
    for split in ("train", "test"):
        with pytest.raises(sb.InputError, match="too few images are marked val"):
            sb.fix(truth.assign(part=split), images="photos", split_column="part", model=model, encoder="none")
    assert model[1].weight.requires_grad and model[1].weight.count_nonzero() == 1


@pytest.mark.slow
def test_test_images_teach_nothing():
    truth = write_photos(lambda labels, draws: labels ^ (draws < 0.1), count=1200)
    truth["split"] = np.where(np.arange(len(truth)) < 1000, "train", "test")
    options = {"images": "photos", "split_column": "split", **OFFLINE}
    first = sb.fix(truth, out="first", labels=truth, **options)
    shuffled = truth.loc[1000:, ["label", "group"]].sample(frac=1, random_state=0)
    truth.loc[1000:, ["label", "group"]] = shuffled.to_numpy()
    second = sb.fix(truth, out="second", labels=truth, **options)
    (held_out, test), (same, other) = (dict(list(each.scores.groupby("images"))).values() for each in (first, second))
    assert first.fixed and held_out.equals(same) and not test.equals(other)
    assert true_worst_group("first/model.pt2") == true_worst_group("second/model.pt2")

    assert not sb.fix(truth, out="first", labels=truth[1000:], **options).fixed
    (earlier,) = Path("first").glob("model.pt2.*.earlier")
    assert true_worst_group(earlier.rename("earlier.pt2")) == true_worst_group("second/model.pt2")


@pytest.mark.slow
def test_words_answer_for_the_user_about_only_so_many_images(truth, monkeypatch):
    seen = []

    class Describer:
        def __init__(self, name, sentences, viewer):
            assert sentences == ("plain", "a red corner")

        def likeness(self, pixels, progress):
            seen.extend(pixels)
            return torch.eye(2)[(pixels[:, 0, 0, 0] == 255).astype(int)]

    monkeypatch.setattr(attribute, "Describer", Describer)
    found = sb.fix("photos", words=["plain", "a red corner"], budget=64, **OFFLINE | {"text_encoder": "any"})
    assert len(seen) == 64 and found.fixed and set(found.images["group_from"]) == {"model"}
    images = found.images.merge(truth, on="file")
    assert ((images["group_x"] == "a red corner") == (images["group_y"] == "red")).mean() > 0.99


def serving():
    code = "import sys; from shortcut_bench.cli import main; from shortcut_bench.diagnose.discover import views;"
    code += "views._SHALLOW_STEPS = 40; sys.exit(main())"
    words = ["fix", "photos", "--ask", "--budget", "24", "--encoder", "conv", "--text-encoder", "none", "--size", "8"]
    process = subprocess.Popen([sys.executable, "-c", code, *words], stderr=subprocess.PIPE, text=True)
    return process, next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1\S+", line)))


def answer(browser, count):
    png = base64.b64decode(browser.value_of("document.getElementById('picture').src").partition(",")[2])
    browser.type("2" if Image.open(io.BytesIO(png)).getpixel((0, 0)) == (255, 0, 0) else "1")
    browser.wait_for(f"{count} of 24" if count < 24 else "Thank you")


@pytest.mark.slow
def test_the_page_works_by_keyboard_and_loses_nothing_when_either_side_is_closed(truth):
    process, address = serving()
    with browsing() as browser, process:
        try:
            for wrong in (address[:-1], address.rpartition("/")[0] + "/"):
                with pytest.raises(HTTPError, match="404"):
                    fetch(wrong, b'{"finish": true}')
            browser.ask("/url", url=address)
            browser.wait_for("What is the shortcut?")
            browser.type(f"none{ENTER}{ENTER}")
            browser.wait_for("Give 2 to 9 different values")
            browser.type(f"red{ENTER}{ENTER}")
            browser.wait_for("2 red")
            browser.type("0")
            browser.wait_for("1 of 24")
            answer(browser, 2)
            browser.type(BACKSPACE)
            browser.wait_for("1 of 24")
            browser.type("2")
            browser.wait_for("2 of 24")
            for names, said in ((["a", "none", "b"], "red"), (["none", "red", "Cannot tell"], "cannot be a value")):
                with pytest.raises(HTTPError) as refusal:
                    fetch(address, json.dumps({"names": names}).encode())
                assert said in refusal.value.read().decode()
            browser.type(f"e{BACKSPACE * 4}<i>red{ENTER}{ENTER}")
            browser.wait_for("2 <i>red")
            assert pd.read_csv("fixed/answers.csv")["group"][1] == "<i>red"
            browser.type(BACKSPACE)
            browser.wait_for("1 of 24")
            answer(browser, 2)
            stale = json.dumps({"row": json.load(fetch(address, b"{}"))["row"] + 1, "value": "none"})
            assert json.load(fetch(address, stale.encode()))["answered"] == 2
            browser.ask("/refresh")
            browser.wait_for("2 of 24")
        finally:
            process.kill()
        process.wait()
        browser.type("1")
        browser.wait_for("The command has stopped")

        process, address = serving()
        with process:
            try:
                browser.ask("/url", url=address)
                browser.wait_for("2 of 24")
                for count in range(3, 25):
                    answer(browser, count)
                assert process.wait(120) == 0
            finally:
                process.kill()
    answers = pd.read_csv("fixed/answers.csv", keep_default_na=False).merge(truth, on="file")
    assert answers["group_x"].tolist() == ["", *answers["group_y"][1:].replace("red", "<i>red")] and len(answers) == 24
    assert true_worst_group() > 0.75 and "You labelled the groups of 23 images" in Path("fixed/fix.html").read_text()


@pytest.mark.parametrize(
    ("table", "words", "said"),
    [
        ("file,group\ndog/1.png,a\ndog/404.png,b", [], "line 3: the 'file' cell is 'dog/404.png', which is not"),
        ("file,group\ndog/1.png,a\n1.png,b", [], "gives that image another group"),
        ("file,group\ndog/1.png,Red\ndog/3.png,red", [], "another spelling"),
        ("file,group\ndog\\1.png,a\nphotos/dog/3.png,", [], "has 1 different value"),
        ("", ["--words", "one"], "2 to 9 different sentences"),
        ("", ["--out", "photos/fixed"], "among the images"),
        ("", ["--out", "labels.csv"], "Give --out a folder"),
        ("", ["--threshold", "0.3"], "Give --model"),
        ("", ["--images", "photos"], "given twice"),
        ("", ["--budget", "0"], "--budget"),
    ],
)
def test_bad_input_is_refused_before_any_image_is_encoded(table, words, said, capsys, monkeypatch):
    write_photos(lambda labels, draws: labels, count=8)
    monkeypatch.setattr(start, "frozen_encoder", None)
    Path("labels.csv").write_text(table)
    assert main(["fix", "photos", *words, *["--labels", "labels.csv"] * bool(table)]) == 2
    assert said in capsys.readouterr().err


def test_answers_find_files_with_odd_spaces_and_accents():
    write_photos(lambda labels, draws: labels, count=4)
    names = ["dog/shot 9.41\u202fAM.png", "dog/cafe\u0301  2.png"]
    for old, new in zip(("dog/1.png", "dog/3.png"), names, strict=True):
        Path("photos", old).rename(Path("photos", new))
    pd.DataFrame({"file": [*names, "0.png"], "group": ["a", "b", "?"]}).to_csv("labels.csv", index=False)
    with examining(None, {"images": "photos"}, needs_scores=False) as subject:
        assert read_answers("labels.csv", subject) == {3: "a", 2: "b", 0: ""}


@pytest.mark.slow
def test_groups_that_only_sort_the_models_mistakes_are_not_reported(monkeypatch):
    write_photos(lambda labels, draws: draws < 0)

    def by_mistakes(self):
        guesses = self.search.searched.logits.argmax(1)
        return attribute.Attribute(["a", "b"], guesses, None)

    monkeypatch.setattr(attribute.Attributes, "clear", property(by_mistakes))
    found = sb.fix("photos", **OFFLINE)
    assert not found.fixed and set(found.scores["model"]) == {"before"} and found.scores["accuracy"].min() > 70
    assert any("did not beat chance" in note for note in found.notes)


@pytest.mark.slow
def test_labels_of_something_that_no_image_shows_keep_the_plain_model():
    truth = write_photos(lambda labels, draws: draws < 0)
    truth["group"] = np.array(["a", "b"])[(np.arange(800) % 2) ^ (np.random.default_rng(3).random(800) < 0.25)]
    found = sb.fix("photos", labels=truth[:200], **OFFLINE)
    assert not found.fixed and not found.groups_from and "could not be learnt" in found.warnings[-1]


def test_none_is_a_value_even_beside_numbers():
    truth = write_photos(lambda labels, draws: labels, count=4).assign(group=["None", "1", "2", "NA"])
    with examining(None, {"images": "photos"}, needs_scores=False) as subject:
        assert list(read_answers(truth, subject).values()) == ["None", "1", "2", ""]


def test_a_file_of_the_users_is_not_replaced():
    write_photos(lambda labels, draws: labels, count=8)
    Path("fixed").mkdir()
    Path("fixed/model.pt2").write_text("mine")
    with pytest.raises(sb.InputError, match="--force"):
        sb.fix("photos", **OFFLINE)


def test_the_solver_agrees_with_scikit_learn():
    points = torch.randn(200, 5, generator=torch.Generator().manual_seed(0))
    labels = (points[:, :3] + points[:, 2:].flip(1).roll(1, 0)).argmax(1)
    weights = heads._solved(
        torch.cat([points, torch.ones(200, 1)], 1), labels, torch.zeros(200, 3), 0.1, torch.zeros(6, 3)
    )
    expected = LogisticRegression(C=1 / (0.1 * 200), tol=1e-8).fit(points, labels)
    assert weights[:-1].T.numpy() == pytest.approx(expected.coef_, abs=5e-3)


def test_a_head_never_scores_a_patient_that_it_trained_on():
    """Each patient's two images are the same, and the classes are noise."""
    random = torch.Generator().manual_seed(0)
    features, labels = torch.randn(60, 200, generator=random).repeat(2, 1), (torch.arange(60) % 2).repeat(2)

    def accuracy(units):
        return (heads.Heads(features, labels, units, 2).fit().held_out.argmax(1) == labels).float().mean()

    assert accuracy(np.arange(120) % 60) < 0.7 < 0.8 < accuracy(np.arange(120))


@pytest.mark.parametrize(
    ("after", "doubt"),
    [
        ((90, 90, 90, 90), ""),
        ((100, 53, 100, 100), "the gain may be chance"),
        ((75, 75, 75, 75), "the groups' mean fell"),
        ((100, 95, 50, 100), "the worst group did not rise"),
    ],
)
def test_better_takes_a_surely_better_worst_group_and_no_lower_mean(after, doubt):
    assert scored((100, 50, 100, 100), after).doubt == doubt


def test_many_small_groups_show_their_gain_together():
    assert not scored([6] * 8, [12] * 8, size=15, moved=9).doubt
