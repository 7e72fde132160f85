"""A user's name wins over one that a later release adds. These tests add some."""

import shutil
import sys
from dataclasses import dataclass

import pytest
from toys import TINY

import shortcut_bench as sb
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.suites import loading, names
from shortcut_bench.suites.planning import Request, make_plan

LATER_METHOD = """
from dataclasses import dataclass
import shortcut_bench as sb

@sb.register("newcomer", label="Ours")
@dataclass(frozen=True)
class Ours(sb.Method):
    strength: float = 1.0
    only_ours: int = 0

    def fit(self, task, trainer):
        return trainer.stage(sb.CrossEntropy, task.train).classifier
"""
LATER_TABLES = """
[methods.newcomer]
strength = 9.0
only_ours = 1

[rows.newcomer_other]
method = "newcomer"
only_ours = 2

[rows.jtt_later]
method = "jtt"
label = "Ours"
upweight = 7
shown = "named"

[[quoted]]
source = "Somebody"
metric = "accuracy"
figures = { newcomer.anti = 1.0, jtt_later.anti = 2.0, jtt.anti = 3.0 }
"""


@pytest.fixture(autouse=True)
def later_release(tmp_path, monkeypatch, own_registries, no_figures):
    folder = tmp_path / "release"
    folder.mkdir()
    (folder / "later_method.py").write_text(LATER_METHOD)
    shutil.copy(names.DEFAULTS.with_name("digits_patch.toml"), folder)
    (folder / "_defaults.toml").write_text(names.DEFAULTS.read_text() + LATER_TABLES)
    monkeypatch.setattr(names, "_BUILT_IN", folder)
    monkeypatch.setattr(loading, "DEFAULTS", folder / "_defaults.toml")
    sys.path.insert(0, str(folder))
    monkeypatch.setattr(METHODS, "_modules", METHODS._modules | {"newcomer": "later_method"})
    METHODS.built_in["newcomer"] = "later_method"


def register_theirs(name):
    @sb.register(name, label="Theirs")
    @dataclass(frozen=True)
    class Theirs(sb.Method):
        strength: float = 0.5

        def fit(self, task, trainer):
            return trainer.stage(sb.CrossEntropy, task.train).classifier


def rows(*methods, sets=()):
    plan = make_plan(Request(methods=methods, overrides=sets))
    return {row.name: (row.label, row.candidates[0].config["method"]) for row in plan.rows}, plan


@pytest.mark.parametrize("ours_came_first", [True, False])
def test_a_users_method_replaces_ours_with_its_settings_rows_and_quoted_figures(ours_came_first):
    if ours_came_first:
        assert rows("newcomer")[0]["newcomer"] == ("Ours", {"strength": 9.0, "only_ours": 1})
    register_theirs("newcomer")
    __import__("later_method")
    found, plan = rows("all")
    assert found["newcomer"] == ("Theirs", {"strength": 0.5}) and "newcomer_other" not in found
    assert list(plan.quoted[0].figures) == ["jtt_later", "jtt"]
    assert next(row.version for row in plan.rows if row.name == "newcomer") != "1"


def test_a_users_method_replaces_our_row():
    register_theirs("jtt_later")
    assert rows("jtt_later")[0] == {"jtt_later": ("Theirs", {"strength": 0.5})}


@pytest.mark.parametrize("name", ["jtt_later", "newcomer"])
def test_a_users_row_replaces_our_row_or_our_methods_row(name):
    assert rows(name, sets=[f"rows.{name}.method=jtt"])[0] == {name: (name, {"identify_epochs": 1.0, "upweight": 50.0})}


@pytest.mark.slow
def test_a_model_of_the_users_method_is_never_loaded_as_ours(tmp_path):
    ours = METHODS.get("newcomer")
    register_theirs("newcomer")
    sb.run(methods="newcomer", settings=TINY, results=tmp_path, preset="quick")
    assert sb.load_model(tmp_path / "digits_patch", "newcomer").classes
    METHODS.built_in["newcomer"], METHODS._entries["newcomer"] = "later_method", ours
    with pytest.raises(sb.InputError, match="is a plugin's, not ours"):
        sb.load_model(tmp_path / "digits_patch", "newcomer")


def test_a_table_that_names_no_method_adjusts_our_row():
    found, _ = rows("jtt_later", sets=["rows.jtt_later.identify_epochs=2"])
    assert found["jtt_later"] == ("Ours", {"identify_epochs": 2.0, "upweight": 7.0})


def test_a_users_method_called_erm_is_not_naive_class():
    register_theirs("erm")
    assert rows("erm", sets=["methods.erm.strength=2"])[0] == {"erm": ("Theirs", {"strength": 2.0})}
