"""Choosing the stopping point and the setting on validation data, through the command line."""

from pathlib import Path

import pytest
import torch
from grouped_tables import all_records, row_of, sets, write_grouped_table
from small_sweeps import Sweep

import shortcut_bench as sb
from shortcut_bench.cli import main
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.methods.dfr import DeepFeatureReweighting
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import execute_runs
from shortcut_bench.store.store import MODEL
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.tensor_files import decode_tensors

PLUGIN = Path(__file__).parents[1] / "support" / "peaking_plugin.py"
PEAKING = ["--plugin", str(PLUGIN), "--methods", "peaking", *sets("training.stops=5")]
"""Of 50 steps, the stopping points are 2, 8, 18, 32 and 50."""
SEARCH = [*PEAKING, "--seeds", "3", "--search", "first_seed", "--selection", "worst_group"]
SEARCH += sets("methods.peaking.first=[40, 5, 45]")
WHOLE = sets("shortcut.validation=whole")


@pytest.fixture
def grouped(sweep):
    return write_grouped_table(sweep)


@pytest.mark.slow
def test_each_seed_stops_at_its_own_best_step_and_the_row_is_marked(grouped):
    assert grouped.run(*PEAKING, "--seeds", "2", "--selection", "worst_group") == 0
    row = row_of(grouped, "peaking")
    assert (row["mean"], row["stopped_at"], row["candidates"]) == ("100.0000", "8 18", "1")
    assert (row["given"], row["rule"]) == ("validation_groups", "worst_group")
    assert grouped.records()["peaking", 0].stopping.curves["worst_group"] == [(2, 0), (8, 1), (18, 0), (32, 0), (50, 0)]
    assert [int(sb.load_model(grouped.store.folder, "peaking", seed=seed).predictor.taken) for seed in (0, 1)] == [
        8,
        18,
    ]


@pytest.mark.slow
def test_report_switches_to_another_rules_stopping_point_without_training(grouped, monkeypatch):
    # Validation is cut to 6 + 0 of each class, where reading the group is never wrong, so the last step ties and wins.
    assert write_grouped_table(grouped, train=(30, 0)).run(*PEAKING, "--selection", "train_accuracy") == 0
    assert [row_of(grouped, "peaking")[key] for key in ("mean", "stopped_at", "given")] == ["0.0000", "50", "nothing"]
    monkeypatch.setattr(sb.Trainer, "stage", None)
    assert grouped.run("--selection", "worst_group", command="report") == 0
    assert [row_of(grouped, "peaking")[key] for key in ("mean", "stopped_at")] == ["100.0000", "8"]
    assert int(sb.load_model(grouped.store.folder, "peaking", selection="worst_group").predictor.taken) == 8
    (record,) = all_records(grouped)
    assert set(record.checksums) == {".npz", MODEL, ".step-8.npz", f".step-8{MODEL}"}  # No other step met test data.


@pytest.mark.slow
def test_a_damaged_file_of_another_step_makes_the_run_again(grouped):
    assert write_grouped_table(grouped, train=(30, 0)).run(*PEAKING, "--selection", "train_accuracy") == 0
    (path,) = grouped.store.folder.glob("runs/*/*.step-8.npz")
    whole = path.read_bytes()
    path.write_bytes(b"")
    assert grouped.run(*PEAKING, "--selection", "train_accuracy") == 0
    assert len(path.read_bytes()) == len(whole)


@pytest.mark.slow
def test_selecting_on_a_balanced_validation_set_is_marked_under_any_rule(grouped):
    assert grouped.run(*PEAKING, *WHOLE, "--methods", "majority") == 0
    assert [row_of(grouped, name)["given"] for name in ("peaking", "majority")] == ["validation_groups", "nothing"]
    assert grouped.run(*PEAKING[:4], *WHOLE, *sets("methods.peaking.reads_validation=true")) == 0
    assert row_of(grouped, "peaking")["given"] == "validation_groups"


@pytest.mark.slow
def test_a_method_that_reads_validation_data_is_selected_on_the_other_half(grouped):
    assert grouped.run(*PEAKING, *WHOLE, *sets("methods.peaking.reads_validation=[false, true]")) == 0
    plain, reader = sorted(all_records(grouped), key=lambda record: record.read_validation)
    whole, half = (grouped.store.read_predictions(record) for record in (plain, reader))
    assert [len(seen[name].labels) for seen in (whole, half) for name in ("validation", "group_select")] == [
        24,
        24,
        12,
        12,
    ]
    assert reader.notes == ["It read 12."]
    assert set(half["validation"].image_ids) == set(half["group_select"].image_ids)


def assert_searched_on_one_seed(sweep):
    tried = sorted((record.config["method"]["first"], record.seed) for record in all_records(sweep))
    assert tried == [(5, 0), (5, 1), (5, 2), (40, 0), (45, 0)]
    row = row_of(sweep, "peaking")
    assert (row["status"], row["n"], row["setting"], row["stopped_at"]) == ("done", "3", "first = 5", "8 18 18")


@pytest.mark.slow
def test_a_search_repeats_only_the_chosen_setting_and_writes_a_suite_that_reruns_it(grouped, capsys):
    assert grouped.run(*SEARCH, "--dry-run") == 0
    assert "5 runs" in capsys.readouterr().out
    assert grouped.run(*SEARCH) == 0
    assert_searched_on_one_seed(grouped)
    assert grouped.run(*SEARCH) == grouped.run(command="status") == 0
    printed = capsys.readouterr()
    assert "Already done: 5 of 5 runs" in printed.err and "5 runs: 5 done" in printed.out

    chosen = ["--suite", str(grouped.store.folder / "chosen.toml"), "--results", str(grouped.results)]
    assert main([*chosen, *grouped.launch, "--preset", "paper", *sets("local.workers=1")]) == 0
    again = grouped.results / "tiny_chosen"
    assert row_of(grouped, "peaking", again)["candidates"] == "1"
    assert {path.name for path in again.glob("runs/*/*.json")} == {
        f"{record.run_id}.json" for record in all_records(grouped) if record.config["method"]["first"] == 5
    }


@pytest.mark.slow
def test_a_rerun_of_chosen_settings_still_says_that_groups_chose_them(grouped):
    assert grouped.run("--methods", "jtt", "--selection", "worst_group", *sets("methods.jtt.upweight=[2, 9]")) == 0
    assert (
        main(["--suite", str(grouped.store.folder / "chosen.toml"), "--results", str(grouped.results), *grouped.launch])
        == 0
    )
    first, again = row_of(grouped, "jtt"), row_of(grouped, "jtt", grouped.results / "tiny_chosen")
    assert (again["given"], again["mean"]) == ("validation_groups", first["mean"])


@pytest.mark.slow
def test_a_further_row_in_the_chosen_suite_has_the_same_network_and_training(grouped):
    assert grouped.run("--methods", "jtt", *sets("methods.jtt.upweight=[2, 9]", "model.frozen=true")) == 0
    jtt, irm = (
        row.candidates[0].config
        for row in make_plan(Request(str(grouped.store.folder / "chosen.toml"), methods=["jtt", "irm"])).rows
    )
    assert (irm["model"], irm["training"]) == (jtt["model"], jtt["training"]) and irm["model"]["frozen"]


@pytest.mark.slow
def test_a_search_whose_candidates_all_fail_repeats_nothing(grouped):
    assert grouped.run(*SEARCH, *sets("methods.peaking.first=[-1, -2]")) == 1
    assert [(record.status, record.seed) for record in all_records(grouped)] == [("failed", 0)] * 2


@pytest.mark.slurm
def test_a_search_on_slurm_is_one_command_and_its_features_are_encoded_first(on_slurm, capsys):
    write_grouped_table(on_slurm)
    frozen = sets("rows.probe.method=naive_class", "rows.probe.model.frozen=true", "slurm.job_steps=100000")
    assert on_slurm.run(*SEARCH, *frozen, "--methods", "probe") == 0
    assert "to encode the data" in capsys.readouterr().err
    queued = on_slurm.queued_runs()
    assert on_slurm.run(*SEARCH, *frozen, "--methods", "probe") == 0
    assert set(on_slurm.queued_runs()) <= set(queued) and "Submitted" not in capsys.readouterr().err
    on_slurm.drain()
    assert (row_of(on_slurm, "probe")["status"], row_of(on_slurm, "peaking")["stopped_at"]) == ("done", "8 18 18")
    assert len([record for record in all_records(on_slurm) if record.method == "peaking"]) == 5
    (log,) = on_slurm.store.folder.glob("jobs/*/encode-*/*log.out")
    assert "Encoding images" in log.read_text()


@pytest.mark.slow
def test_by_default_a_row_is_balanced_and_stopped_early_by_the_worst_group(grouped):
    assert grouped.run(*PEAKING[:4]) == 0
    row = row_of(grouped, "peaking")
    assert (row["mean"], row["rule"], row["class_balanced"]) == ("100.0000", "worst_group", "true")


@pytest.mark.slow
def test_without_groups_every_row_is_selected_by_the_worst_class(sweep):
    assert sweep.run("--methods", "naive_class,jtt,xrm", *sets("shortcut.kind=none", "training.steps=9")) == 0
    rows = sb.load_results(sweep.store.folder)
    assert set(rows.rule) == {"worst_class"} and set(rows.given) == {"nothing"}


def test_dfr_is_selected_on_one_half_and_then_refitted_on_both(grouped, monkeypatch):
    sizes, refit = [], DeepFeatureReweighting.refit
    monkeypatch.setattr(DeepFeatureReweighting, "refit", lambda *given: sizes.append(len(given[1])) or refit(*given))
    plan = make_plan(Request(str(grouped.suite), methods=["dfr"], overrides=["training.stops=0"]))
    data = prepare(plan.variants[0].data, plan.variants[0].shortcut, grouped.folder, grouped.folder)
    (record,) = execute_runs(list(plan.runs()), data, Context(grouped.store, grouped.folder, "tiny"))
    assert sizes == [12, 24] and len(grouped.store.read_predictions(record)["group_select"].labels) == 12


@pytest.mark.slow
def test_with_every_test_label_changed_the_models_are_the_same(tmp_path, plain_environment):
    def weights(flipped):
        sweep = write_grouped_table(Sweep(tmp_path / str(flipped)), flip_test_labels=flipped)
        assert sweep.run("--methods", "jtt,xrm,dfr", *sets("training.stops=3", "training.steps=9")) == 0
        files = (sweep.store.read_file(record, MODEL) for record in all_records(sweep))
        return torch.cat([tensor.flatten() for file in files for _, tensor in sorted(decode_tensors(file)[0].items())])

    assert torch.equal(weights(False), weights(True))


@pytest.mark.slow
def test_a_trial_that_diverges_loses_and_leaves_the_row_whole(grouped):
    rates = sets("training.optimizer=sgd", "training.learning_rate=[1e30, 0.01]")
    assert grouped.run("--methods", "naive_class", *rates) == 0
    row = row_of(grouped, "naive_class")
    assert (row["status"], row["setting"]) == ("done", "training.learning_rate = 0.01")
