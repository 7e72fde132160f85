import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import recall_score, roc_auc_score

import shortcut_bench as sb
from shortcut_bench.cli import main


def clinic(rows=2000, shift=0.2, seed=0):
    """The score adds `shift` for AP. The ill get AP more often, and the decoy agrees with it in 80% of the rows."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 2, rows)
    is_ap = random.random(rows) < 0.3 + 0.4 * y
    columns = {"view": np.where(is_ap, "AP", "PA"), "decoy": is_ap ^ (random.random(rows) < 0.2)}
    p = 0.1 + 0.3 * y + shift * is_ap + random.uniform(0, 0.3, rows)
    return pd.DataFrame({"y": y, "p": p, "age": random.integers(20, 90, rows)} | columns)


def audit(table, attributes="decoy,age,view", **options):
    return sb.audit(table, **{"label_column": "y", "score_column": "p", "attributes": attributes} | options)


def effects(table, *attributes, **options):
    return audit(table, *attributes, **options).attributes.set_index("attribute")


def test_the_planted_shortcut_is_first_and_its_companion_is_not_blamed():
    found = effects(clinic())
    assert found.flagged.to_dict() == {"view": True, "age": False, "decoy": False} and found.index[0] == "view"
    assert found.ci_low["view"] < 0.2 < found.ci_high["view"] and found.higher["view"] == "AP"
    assert found.effect_alone["decoy"] > 0.08 and "held fixed" in found.note["decoy"]


def test_an_attribute_that_only_goes_with_the_class_is_not_flagged():
    assert audit(clinic(shift=0)).answer.startswith("No attribute is flagged: the model's score is not shown")


def test_one_gap_in_one_class_has_the_interval_worked_by_hand():
    high, low = np.array([0.5, 0.6, 0.7, 0.8, 0.9]), np.array([0.1, 0.15, 0.2, 0.25, 0.3])
    table = pd.DataFrame({"y": 1, "p": [*high, *low], "view": ["AP"] * 5 + ["PA"] * 5})
    found = effects(table, "view", classes="0,1").loc["view"]
    # HC3 gives a mean the variance s² / (n - 1), and five patients add the factor 5 / 4.
    margin = stats.t.ppf(0.975, 4) * np.sqrt((high.var(ddof=1) + low.var(ddof=1)) / 4 * 5 / 4)
    assert (found.effect, found.ci_low, found.ci_high) == pytest.approx((0.5, 0.5 - margin, 0.5 + margin), abs=1e-5)


def test_copies_of_a_patients_image_add_no_certainty():
    once = clinic(600).assign(patient=range(600)).query("y == 1")
    copied = pd.concat([once] * 9)
    asked = (once, None), (copied, "patient"), (copied, None)
    tables = [effects(table, "view", classes="0,1", patient_column=column) for table, column in asked]
    single, by_patient, by_image = ((each.ci_high - each.ci_low)["view"] for each in tables)
    assert by_patient == pytest.approx(single, rel=0.05) and by_image == pytest.approx(single / 3, rel=0.07)


def test_a_patient_with_many_images_does_not_drown_the_others():
    once = clinic(200).assign(patient=range(200))
    copied = pd.concat([once, *[once[:4]] * 100])
    single, by_patient = (effects(table, "view", patient_column="patient").loc["view"] for table in (once, copied))
    assert (by_patient.ci_low, by_patient.ci_high) == pytest.approx((single.ci_low, single.ci_high), abs=0.01)


def test_a_small_groups_chance_gap_does_not_outrank_a_nearly_sure_one():
    noise = np.tile([-0.2, 0.2], 200)
    table = pd.DataFrame({"y": 1, "view": np.repeat([0, 1], 200), "site": np.arange(400) % 200 < 4})
    found = effects(table.assign(p=0.4 + 0.04 * table.view + 0.1 * table.site + noise), "site,view", classes="0,1")
    assert list(found.index) == ["view", "site"] and found.effect["site"] > found.effect["view"]
    assert not found.flagged.any()


def test_dicoms_ages_are_numbers():
    table = clinic(300)
    assert effects(table.assign(age=table.age.map("{:03d}Y".format)), "age").equals(effects(table, "age"))


def test_what_goes_with_age_inside_a_quartile_is_not_blamed_for_it():
    table = clinic(5000, shift=0)
    found = effects(table.assign(p=table.p / 4 + table.age / 200, retired=table.age > 63), "retired,age")
    assert found.flagged.to_dict() == {"age": True, "retired": False}


def test_a_shortcut_given_twice_is_still_flagged():
    table = clinic(500)
    found = effects(table.assign(scanner=table.view.str.lower()), "view,scanner,age")
    assert list(found.index[found.flagged]) == ["view", "scanner"] and "apart from scanner" in found.note["view"]


def test_the_groups_figures_are_scikit_learns_with_exact_intervals():
    table = clinic(400)
    found = audit(table, threshold=0.45)
    row, own = found.groups.set_index("value").loc["PA"], table[table.view == "PA"]
    said = own.p >= 0.45
    expected = len(own), (said == own.y).mean(), recall_score(own.y, said), recall_score(own.y, said, pos_label=0)
    assert (row["count"], row.accuracy, row.sensitivity, row.specificity) == pytest.approx(expected)
    exact = stats.binomtest(int(said[own.y == 1].sum()), int(own.y.sum())).proportion_ci()
    assert (row.sensitivity_low, row.sensitivity_high) == pytest.approx(exact)
    assert found.groups.auroc[0] == pytest.approx(roc_auc_score(table.y, table.p))
    assert "class 0 where view is AP" in found.worst_group


def test_three_classes_match_their_columns_by_name():
    random = np.random.default_rng(0)
    y, place = random.integers(0, 3, (2, 600))
    shares = np.exp(np.eye(3)[y] + 2 * np.eye(3)[place] + random.normal(0, 0.3, (600, 3)))
    table = pd.DataFrame(shares / shares.sum(1, keepdims=True), columns=["p_cat", "p_dog", "p_fox"])
    table = table.assign(y=np.array(["cat", "dog", "fox"])[y], place=place, coin=random.integers(0, 2, 600))
    found = audit(table, "coin,place", score_column="p_fox,p_cat,p_dog")
    assert list(found.attributes.flagged) == [True, False] and found.attributes.attribute[0] == "place"
    assert found.groups.accuracy[0] == pytest.approx((shares.argmax(1) == y).mean())


def test_scores_for_the_other_class_stop_it_until_the_order_is_given_and_minus_one_comes_first():
    table = clinic(200)
    with pytest.raises(sb.InputError, match=r"(?s)scores fit 1, 0.*--classes"):
        audit(table.assign(p=1 - table.p), "view")
    assert "below chance" in audit(table.assign(p=1 - table.p), "view", classes="0,1").warnings[0]
    assert not audit(table.assign(y=2 * table.y - 1), "view").warnings


def test_too_few_rows_give_no_figure_and_the_reason(tmp_path):
    found = audit(clinic(8), "view", out=tmp_path)
    assert found.answer.startswith("This table cannot tell") and found.attributes.effect.isna().all()
    assert "5 patients or more" in (tmp_path / "audit.csv").read_text()


@pytest.mark.slow
def test_the_command_reads_a_spreadsheets_file_keeps_text_as_text_and_imports_no_torch(tmp_path):
    table = clinic(400).assign(patient=[f"MRN{number // 2}" for number in range(400)])
    table["view"] = table.view.replace({"AP": "=<script>alert(1)</script>"})
    table.loc[:1, "view"], table.loc[2:30, "age"] = "Mrs Rare", np.nan
    table.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    words = "audit --table t.csv --label-column Y --attributes age,view --score-column p --patient-column patient"
    code = "import sys; from shortcut_bench.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, *words.split()], cwd=tmp_path, check=True, capture_output=True)
    page, groups = ((tmp_path / "audit" / name).read_text("utf-8") for name in ("audit.html", "groups.csv"))
    first, second = csv.DictReader((tmp_path / "audit/audit.csv").read_text().splitlines())
    assert (first["attribute"], first["flagged"], second["flagged"], first["higher"][:2]) == (
        "view",
        "true",
        "false",
        "'=",
    )
    assert "&lt;script&gt;" in page and "association" in page and "(missing)" in page and "<svg" in page
    assert not any(word in page + groups.replace("'=<script", "") for word in ("<script", "MRN", "Mrs Rare", "http"))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"p": 3.2}, {}, r"row 0: the 'p' cell is '3.2', which is not a probability \(99 more.*\n.*sigmoid"),
        ({"p": None}, {}, "not a number"),
        ({"y": [np.nan] + [0, 1, 1] * 33}, {}, "row 0: the 'y' cell is empty, which is no value"),
        ({"y": 1}, {}, "list them all in --classes"),
        ({"y": [0, 1, 2, 3] * 25}, {}, "Name a column for each class"),
        ({"view": [f"{number}.png" for number in range(100)]}, {}, "If it is an id"),
        ({"Patient ID": [*range(20)] * 5}, {"attributes": "Patient ID"}, "Give it as --patient-column"),
        ({"q": 0.9}, {"score_column": "q,p"}, "add up to"),
        ({}, {"attributes": "veiw"}, "Did you mean view"),
        ({}, {"patient_column": "age"}, "named twice"),
        ({}, {"classes": "no,yes"}, "not in --classes"),
        ({}, {"score_column": ()}, "neither is given"),
        ({}, {"threshold": 50}, "above 0 and below 1"),
    ],
)
def test_bad_input_names_the_cause_and_the_cure(changes, options, message):
    with pytest.raises(sb.InputError, match=message):
        audit(clinic(100).assign(**changes), **options)


def test_a_bad_cell_in_a_file_is_named_by_its_line(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("Scores of May\ny,p,view\n0,0.1,AP\n\n1,high,PA\n")
    words = ["--table", str(tmp_path / "t.csv"), "--label-column", "y", "--attributes", "view", "--score-column", "p"]
    assert main(["audit", *words]) == 2 and "t.csv, line 5: the 'p' cell is 'high'" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["audit.csv", "groups.csv", "audit.html"])
@pytest.mark.slow
def test_it_replaces_its_own_files_and_others_only_by_force(tmp_path, name):
    for _ in range(2):
        audit(clinic(100), out=tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(sb.InputError, match="did not write it"):
        audit(clinic(100), out=tmp_path)
    audit(clinic(100), out=tmp_path, force=True)
    assert (tmp_path / name).read_text() != "mine"
