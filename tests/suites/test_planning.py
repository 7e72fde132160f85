from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortcut_bench import Choice, InputError, Method, register
from shortcut_bench.core.overrides import parse_override
from shortcut_bench.core.parts import part_names
from shortcut_bench.core.settings import identity
from shortcut_bench.core.table_6 import TABLE_6
from shortcut_bench.datasets.preparation import resolve
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.suites.candidates import build_row
from shortcut_bench.suites.loading import PRESETS, load_suite
from shortcut_bench.suites.names import built_in_suites
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.suites.rows import all_recipes
from shortcut_bench.training.settings import TrainingSettings


def plan(*sets, **request):
    return make_plan(Request(overrides=sets, **request))


def ids(*sets, **request):
    return {row.name: [each.run_ids for each in row.candidates] for row in plan(*sets, **request).rows}


def test_the_default_rows_are_table_6_and_majority():
    assert list(ids()) == list(TABLE_6)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", built_in_suites())
@pytest.mark.slow
def test_every_built_in_suite_is_valid_for_every_method(name, preset):
    suite, folder = load_suite(name, preset)
    parts = part_names(resolve(suite.data, suite.shortcut, folder)[1])
    rows = {name: build_row(recipe, ModelSettings(), [0], parts) for name, recipe in all_recipes(suite).items()}
    assert rows.keys() >= METHODS.built_in.keys()
    assert rows["chroma_z1"].candidates[0].shares == rows["chroma_z2"].candidates[0].shares


@pytest.mark.parametrize(
    ("change", "touched"),
    [
        ("methods.jtt.upweight=5", {"jtt"}),
        ("methods.naive_class.training.learning_rate=0.1", {"naive_class"}),
        ("vae.z1_fraction=0.75", {"chroma_z1", "chroma_z2"}),
        ("vae.neighbours=7", {"naive_independent", "chroma_z2"}),
        ("methods.jtt.upweight=50", set()),
        ("methods.jtt.label=Twice", set()),
        ("slurm.partition=gpu", set()),
        ("training.cuda_graphs=true", set()),
        ("selection=worst_class", set()),
    ],
)
def test_a_changed_setting_changes_only_the_runs_that_it_touches(change, touched):
    before, after = ids(), ids(change)
    assert {name for name in before if before[name] != after[name]} == touched


def test_more_seeds_extend_fewer():
    (two,), (three,) = ids(seeds=2)["jtt"], ids(seeds=3)["jtt"]
    assert three[:2] == two and len(set(three)) == 3


def test_a_setting_at_its_default_stays_out_of_ids():
    @dataclass(frozen=True)
    class Later:
        old: int = 1
        new: float = 0.0

    assert identity(Later(old=2)) == {"old": 2}
    assert identity(Later(new=2.0)) == {"new": 2.0}


def test_any_field_can_be_a_grid():
    (row,) = plan("methods.jtt.upweight=[2, 5, 5.0]", "training.optimizer=[adam,sgd]", methods=["jtt"]).rows
    tried = [(each.config["method"]["upweight"], each.config["training"]["optimizer"]) for each in row.candidates]
    assert tried == [(2, "adam"), (2, "sgd"), (5, "adam"), (5, "sgd")]


def test_a_shortcut_grid_gives_a_table_a_value_and_a_colour_is_no_grid():
    variants = plan("shortcut.probability=[0.5, 1]", "shortcut.color=[9, 9, 9]").variants
    assert [(each.shortcut["probability"], each.shortcut["color"]) for each in variants] == [
        (0.5, [9] * 3),
        (1, [9] * 3),
    ]
    assert len({each.data_key for each in plan("shortcut.color=[[1, 2, 3], [4, 5, 6]]").variants}) == 2


def test_trials_give_every_method_the_same_seeded_budget():
    four = ids(trials=4, methods=["all"])
    assert {name for name, candidates in four.items() if len(candidates) != 4} == {"majority", "zero_shot", "orth_cali"}
    assert all(candidates == four[name][: len(candidates)] for name, candidates in ids(trials=2).items())


def test_trials_leave_alone_what_the_user_set():
    (row,) = plan("training.learning_rate=0.5", trials=3, methods=["jtt"]).rows
    assert {each.config["training"]["learning_rate"] for each in row.candidates} == {0.5}
    assert len({each.config["method"]["upweight"] for each in row.candidates}) == 3


def test_a_huge_grid_is_refused_with_its_size():
    values = list(range(1, 1001))
    with pytest.raises(InputError, match="1,000,000,000 runs"):
        plan(
            *(f"methods.jtt.{key}={values}" for key in ("upweight", "identify_epochs", "training.steps")),
            methods=["jtt"],
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_suite_file_extends_another_and_adds_named_rows(tmp_path, encoding):
    text = 'extends = "digits_patch"\n[methods.jtt]\nidentify_epochs = 3\n'
    text += '[rows.mild]\nmethod = "jtt"\nlabel = "Léger"\nupweight = 2\n'
    (tmp_path / "mine.toml").write_text(text, encoding=encoding, newline="\r\n")
    made = plan(suite=str(tmp_path / "mine.toml"))
    assert (made.suite, made.rows[-1].label) == ("mine", "Léger")
    assert made.rows[-1].candidates[0].config["method"] == {"identify_epochs": 3, "upweight": 2}
    assert str(tmp_path) not in made.command


def test_setting_steps_replaces_a_presets_epochs():
    assert "epochs" in load_suite("chest_xray", "paper")[0].training
    assert "epochs" not in load_suite("chest_xray", "paper", ["training.steps=5"])[0].training


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("trainig.steps=5", "Did you mean training"),
        ("training.step=5", "Did you mean training.steps"),
        ("training.steps=0", "training.steps cannot be 0.\nSet it to a whole number that is at least 1"),
        ("training.steps=true", "cannot be True"),
        ("training.learning_rate=inf", "cannot be inf"),
        ("training.optimizer=lion", "one of adam, adamw, sgd"),
        ("training=3", "a table"),
        ("methods.jt.upweight=2", "Did you mean jtt"),
        ("methods.lff.decay=[]", "empty list"),
        ("methods.jtt.upweight=[2, -1]", "cannot be -1"),
        ("methods.jtt.learning_rate=1", "methods.jtt.training.learning_rate"),
        ("methods.jtt.training=1", "must be a table"),
        ("methods.jtt.method=lff", "rows"),
        ("vae.betta=1", "vae.beta"),
        ("vae.z1_fraction=0.001", "leaves z1 or z2 empty"),
        ("model.encoder=resnet", "resnet18|resnet50"),
        ("model.channels=[8,8,8,8,8]", "at least 32 pixels"),
        ("shortcut.probability=1.5", "at most 1"),
        ("shortcut.color=[0,0,300]", "shortcut.color"),
        ("selection=test_accuracy", "train_accuracy"),
        ("rows.mine.upweight=2", "rows.mine.method is missing"),
        ("name=../up", "no slash"),
        ("steps", "not KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named_with_its_cure(text, complaint):
    with pytest.raises(InputError, match=complaint):
        plan(text)


def test_suites_that_extend_each_other_are_refused(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "b.toml"')
    (tmp_path / "b.toml").write_text('extends = "a.toml"')
    with pytest.raises(InputError, match="extends itself"):
        plan(suite=str(tmp_path / "a.toml"))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.from_regex(r"[A-Za-z_][A-Za-z_ /.=-]*[A-Za-z_]", fullmatch=True))
def test_a_bare_word_stays_text(word):
    if word.lower() not in ("true", "false", "inf", "nan"):
        assert parse_override(f"data.target={word}") == {"data": {"target": word}}


def test_a_plan_says_which_methods_always_balance_the_classes():
    rows = make_plan(Request(methods=["all"])).rows
    later = {"dfr", "eiil", "spare", "ula", "self", "dpe", "logit_adjustment", "shallow_first", "few_labels"}
    assert {row.method for row in rows if row.always_balanced} == {"afr", "xrm", "chroma_swap", *later}


FIXED_RATES = ["training.learning_rate=0.1", "training.weight_decay=0"]


@pytest.mark.parametrize("values", [Choice(1, 2), Choice([1, 2]), Choice(range(1, 3))])
def test_a_choice_takes_a_list_too_and_trials_that_repeat_themselves_are_reported(own_registries, capsys, values):
    @register("few")
    class Few(Method):
        depth: int = 1
        pair: tuple[int, ...] = ()
        search_space = {"depth": values, "pair": Choice([3, 4])}  # noqa: RUF012

        def fit(self, task, trainer):
            raise NotImplementedError

    plan = make_plan(Request(methods=["few", "majority"], trials=6, overrides=FIXED_RATES))
    assert sorted((each.varied["depth"], each.varied["pair"]) for each in plan.rows[0].candidates) == [
        (1, []),
        (1, [3, 4]),
        (2, [3, 4]),
    ]
    assert plan.notes[-1] == "The 6 trials gave some rows fewer distinct candidates: few 3."
    assert plan.notes[-1] in capsys.readouterr().err


@pytest.mark.slow
def test_a_suite_may_extend_through_any_number_of_files(tmp_path):
    (tmp_path / "0.toml").write_text('extends = "digits_patch"\nseeds = 2')
    for level in range(1, 1201):
        (tmp_path / f"{level}.toml").write_text(f'extends = "{level - 1}.toml"')
    assert make_plan(Request(str(tmp_path / "1200.toml"), methods=["majority"])).seeds == [0, 1]


MORE_FOR_ONE = ("row_seeds.naive_class=3",)


@pytest.mark.parametrize(
    ("sets", "seeds", "expected"),
    [(MORE_FOR_ONE, None, [3, 1]), (MORE_FOR_ONE, 2, [2, 2]), ((*MORE_FOR_ONE, "seeds=4"), None, [4, 4])],
)
def test_a_row_has_its_own_seeds_until_somebody_sets_them_for_all(sets, seeds, expected):
    sets = (*sets, "search=first_seed", "methods.jtt.upweight=[2,5]")
    made = plan(*sets, methods=["naive_class", "jtt"], seeds=seeds)
    assert [len({run.seed for run in made.runs() if run.row is row}) for row in made.rows] == expected
    assert ("--seeds" in made.command) == (expected != [3, 1])


def test_row_seeds_refuses_an_unknown_row():
    with pytest.raises(InputError, match="Did you mean naive_class"):
        plan("row_seeds.naive_clas=3")


def test_all_is_one_row_for_each_method():
    assert list(ids(methods=["all"])) == [name for name in METHODS.built_in if name != "my_model"]


def test_erm_names_naive_class():
    assert ids("methods.erm.training.steps=7", methods=["erm"]) == ids("training.steps=7", methods=["naive_class"])
    assert ids("rows.mine.method=erm", methods=["mine"])["mine"] == ids()["naive_class"]
    assert plan("row_seeds.erm=2", methods=["naive_class"]).seeds == [0, 1]


@pytest.mark.parametrize("row", ["group_dro_tuned", "group_dro_tuned_augmented", "group_dro_balanced"])
def test_a_removed_row_is_refused_with_its_replacement(row):
    with pytest.raises(InputError, match="use group_dro"):
        plan(methods=[row])


@pytest.mark.parametrize("name", ["digits_patch", "waterbirds_frozen", "waterbirds_finetuned"])
def test_set_reaches_every_row(name):
    suite, _ = load_suite(name, "paper", ["training.weight_decay=0.5", "training.stops=3", "model.frozen=false"])
    for recipe in all_recipes(suite, ["xrm+rwg"]).values():
        tried = [each.config["training"] for each in build_row(recipe, ModelSettings(), [0]).candidates]
        assert {(each["weight_decay"], each["stops"]) for each in tried} == {(0.5, 3)}, recipe.name
        assert "frozen" not in recipe.keys.model


def test_a_users_file_beats_our_tables_and_its_own_rows_beat_the_rest_of_it(tmp_path):
    text = 'extends = "digits_patch"\nrows.slow = { method = "jtt", training.stops = 2 }\ntraining.stops = 5'
    (tmp_path / "mine.toml").write_text(text)
    rows = plan(suite=str(tmp_path / "mine.toml"), methods=["jtt", "lisa", "slow"]).rows
    assert [row.candidates[0].config["training"]["stops"] for row in rows] == [5, 5, 2]


def test_one_table_may_name_several_methods():
    rows = plan("methods.jtt, lff.training.steps=7", methods=["jtt", "lff", "afr"]).rows
    assert [row.candidates[0].config["training"]["steps"] for row in rows] == [7, 7, 600]


@pytest.mark.parametrize("name", ["digits_patch", "celeba_patch"])
def test_table_6s_rows_follow_the_papers_protocol_and_later_methods_their_authors(name):
    suite, _ = load_suite(name, "paper")
    recipes = all_recipes(suite)
    assert suite.selection == "train_accuracy"
    assert not any(recipes[row].training[key] for row in TABLE_6 for key in ("stops", "class_balanced"))
    assert (recipes["group_dro"].training["stops"], recipes["group_dro"].rule) == (12, "auto")


@pytest.mark.parametrize(
    ("name", "sets"),
    [("digits_patch", ["data.source=folders"]), ("celeba_scanner", []), ("celeba_patch", ["protocol="])],
)
def test_table_6s_protocol_reaches_no_other_data_and_no_task_of_ours(name, sets):
    suite, _ = load_suite(name, "quick", sets)
    assert suite.selection == "auto" and not {"stops", "class_balanced"} & suite.training.keys()


def test_a_grid_that_is_given_after_a_suites_search_is_tried_whole(tmp_path):
    def candidates(*sets):
        (tmp_path / "mine.toml").write_text('extends = "waterbirds_frozen"\nmethods.jtt.upweight = [1, 2, 3]')
        recipes = all_recipes(load_suite(str(tmp_path / "mine.toml"), "quick", sets)[0])
        return [len(build_row(recipes[row], ModelSettings(), [0]).candidates) for row in ("jtt", "rwg")]

    assert (candidates(), candidates("trials=5"), candidates("trials=0")) == ([3, 8], [5, 5], [3, 1])


def test_the_rows_of_0_1_0_keep_their_labels_their_checkpoints_and_dfrs_features(tmp_path):
    text = 'extends = "digits_patch"\ndefault_methods = ["jtt_tuned_augmented", "dfr"]\ntraining.stops = 2\n'
    (tmp_path / "old.toml").write_text(text + 'methods.dfr.features = "encoder"')
    jtt, dfr = plan(suite=str(tmp_path / "old.toml"), methods=None).rows
    assert (jtt.label, jtt.candidates[0].config["training"]["stops"]) == ("JTT, tuned, augmented", 2)
    assert dfr.candidates[0].config["model"]["head_width"] == 0


def test_every_method_tries_the_same_rates_and_decays_and_the_first_trial_is_the_default():
    rows = plan(trials=8, methods=["naive_class", "jtt", "dann"]).rows
    pairs = [[tuple(each.varied.values())[:2] for each in row.candidates] for row in rows]
    assert pairs[0] == pairs[1] == pairs[2] and len(set(pairs[0])) == 8
    assert rows[1].candidates[0].run_ids == ids()["jtt"][0]
    assert rows[1].ranges["training.learning_rate"] == "log-uniform 0.0003 to 0.01"


def test_trials_share_the_settings_of_their_auxiliary_stages():
    (row,) = plan(trials=4, methods=["jtt"]).rows
    shared = [TrainingSettings(**each.config["training"]).auxiliary for each in row.candidates]
    assert shared == [{"class_balanced": False, "stops": 0, "learning_rate": 0.002, "weight_decay": 0.0}] * 4
