"""What a paper needs around its table: search spaces, cost and compute."""

import subprocess

import pytest
from made_up_records import FOOLED, ROBUST, Model, write_sweep
from msgspec.structs import replace
from report_tools import build_paper, program, report, typeset

from shortcut_bench.reporting.build import build_report
from shortcut_bench.reporting.figures.charts import charts
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.details import cost_table, rules_table, search_table
from shortcut_bench.store.record import StageLog, Stop, Stopping

TRAINING = {"optimizer": "sgd", "learning_rate": 0.01, "weight_decay": 0.0, "batch_size": 64}
RATE, RULES = "training.learning_rate", ("train_accuracy", "worst_class", "worst_group")
DRAWS = [{RATE: rate, "head": head} for rate, head in [(0.001, "mlp"), (0.03, "linear"), (0.0002, "linear")]]
RANGES = {RATE: "log-uniform 0.0001 to 0.1", "head": "one of mlp, linear"}
DRAWN = Model("drawn", [(0,) * 4, (1,) * 4, (1, 1, 0, 0)], varied=DRAWS, ranges=RANGES, training=TRAINING)


def stage(key, seconds, precision="fp32"):
    return StageLog(name="s", key=key, steps=10, seconds=seconds, reused=False, precision=precision, path="eager")


def stopping(step):
    best = dict.fromkeys(RULES, Stop(step=step, score=1.0, tie_break=1.0))
    return Stopping(curves={rule: [(2, 0.5), (10, 1.0), (40, 0.9)] for rule in RULES}, best=best, main_step=step)


def frames(store, models, seeds=2):
    return build_report(store, write_sweep(store, models, seeds, 40)).frames


def texts(section):
    return [[line.label, *(cell.text for cell in line.cells)] for line in section.lines]


def test_the_search_table_has_each_rows_optimiser_candidates_ranges_and_choice(store):
    grid = Model("grid", [(0,) * 4, (1,) * 4], varied=[{"up": 5.0}, {"up": 50.0}], record={"stages": []})
    stopped = Model("stopped", training=TRAINING, record={"stopping": stopping(10)})
    assert list(map(texts, search_table(frames(store, [DRAWN, grid, stopped])[0], Style()).sections)) == [
        [
            ["drawn", "3", "optimiser", "", "SGD, decay 0, batch 64"],
            ["", "", "learning_rate", RANGES[RATE], "0.03"],
            ["", "", "head", RANGES["head"], "linear"],
        ],
        [["grid", "2", "up", "5, 50", "50"]],
        [
            ["stopped", "1", "optimiser", "", "SGD, rate 0.01, decay 0, batch 64"],
            ["", "", "step, by seed", "3 checkpoints, 2 to 40", "10 / 10"],
        ],
    ]


def test_the_search_table_gives_the_optimiser_that_a_stage_really_had(store):
    adam = replace(stage("a", 1.0), own_training={"optimizer": "adam", "learning_rate": 0.002})
    stages = {"last": [adam], "earlier": [adam, replace(stage("b", 1.0), batch_size=2)]}
    models = [Model(name, training=TRAINING, record={"stages": own}) for name, own in stages.items()]
    assert [
        line[2::2] for each in search_table(frames(store, models)[0], Style()).sections for line in texts(each)
    ] == [
        ["optimiser", "Adam, own rate 0.002, decay 0, batch 64"],
        ["optimiser", "SGD, rate 0.01, decay 0, own batches"],
        ["earlier stage", "Adam, own rate 0.002, decay 0, batch 64"],
    ]


def test_steps_between_slashes_are_no_path_and_a_real_path_loses_its_folder(store):
    models = [Model("a", record={"stopping": stopping(10)}), Model("b", varied=[{"weights": "/home/me/net.pt"}])]
    write_sweep(store, models, 2, 40)
    report(store)
    tex = " ".join((store.folder / "tables/settings.tex").read_text().split())
    assert "stopping at step 10 / 10" in tex and "weights = net.pt" in tex and "home" not in tex


def test_cost_counts_work_outside_stages_and_compares_within_one_machine_and_precision(store):
    def ran(name, hardware, stages, fit_seconds=0.0):
        return Model(name, record={"hardware": hardware, "stages": stages, "fit_seconds": fit_seconds})

    models = [ran("dfr", "Xeon", [stage("shared", 4.0)], 3.0), ran("erm", "Xeon", [stage("shared", 4.0)])]
    models += [ran("half", "Xeon", [stage("h", 1.0, "bf16")]), ran("gpu", "H100", [stage("g", 0.5)])]
    table = cost_table(frames(store, [*models, ran("loop", "Xeon", [], 46.0)])[0], Style())
    assert {each.title: [[line[0], *line[2:4]] for line in texts(each)] for each in table.sections} == {
        "Xeon, fp32": [["dfr", "7.0", "10.0"], ["erm", "4.0", "4.0"]],
        "Xeon, bf16": [["half", "1.0", "1.0"]],
        "H100, fp32": [["gpu", "0.5", "0.5"]],
        "Xeon, outside the shared training loop": [["loop", "46.0", "92.0"]],
    }


def test_the_statement_of_compute_counts_every_candidate_and_a_shared_stage_once(store):
    cpu = {"hardware": "Xeon 50%", "stages": [stage("shared", 3600.0)], "fit_seconds": 900.0}
    models = [Model("a", [ROBUST, FOOLED], record=cpu), Model("b", record=cpu)]
    models.append(Model("c", record={"hardware": "H100", "stages": [], "fit_seconds": 36.0}))
    _, paper = build_paper(
        store, write_sweep(store, models, 2, 40).sweep_id, '[tables.compute]\nsweep = "patch"\nkind = "compute"'
    )
    text = " ".join(typeset(paper, r"\input{compute}")[1].split())
    assert "Training took 2.5 hours on Xeon 50% and 0.02 hours on H100, summed over 8 runs" in text


def test_a_random_search_is_plotted_against_each_setting_with_its_choice(store):
    made = {chart.name: chart.content for chart in charts(frames(store, [DRAWN]), Style(setting_labels={RATE: "Rate"}))}
    assert [(panel.title, panel.dots, panel.marks) for panel in made["search_drawn"]] == [
        ("Rate\nchosen: 0.03", ((0.001, 0), (0.03, 100), (0.0002, 50)), ((0.03, 100),)),
        ("head\nchosen: linear", (("mlp", 0), ("linear", 100), ("linear", 50)), (("linear", 100),)),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (f'kind = "search_drawn"\nsetting_labels = {{ "{RATE}" = "Pace" }}\ny_label = "Merit"', ["Pace", "Merit"]),
        (
            'x_label = "Where"\ncolumn_labels = { anti = "Flipped" }\nrow_labels = { drawn = "Ours" }',
            ["Where", "Flipped", "Ours"],
        ),
    ],
)
def test_a_figure_takes_its_labels_from_the_spec(store, keys, words):
    plan = write_sweep(store, [DRAWN], 1, 40)
    _, paper = build_paper(store, plan.sweep_id, f'[figures.f]\nsweep = "patch"\n{keys}')
    command = [program("pdftotext"), paper / "f.pdf", "-"]
    assert set(words) <= set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_another_rules_choice_that_ran_on_the_first_seed_alone_is_marked_partial(store):
    model = Model("a", [(1, 0, 0, 1), (0.8,) * 4])
    (frame,) = build_report(store, write_sweep(store, [model], 2, 200, search="first_seed")).frames
    table = rules_table(frame, Style())
    assert [cell.marks for cell in table.lines[0].cells] == ["", "", "", "ᵖ"] and table.columns[3].name == "worst_group"
