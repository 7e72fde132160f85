"""Tables go into a paper as they are."""

import re
from dataclasses import replace

import pytest
from made_up_records import CONSTANT, FOOLED, ROBUST, Model, table_6, write_sweep
from report_tools import report, typeset

from shortcut_bench.cli import main
from shortcut_bench.core.notes import Note, codes_of
from shortcut_bench.reporting.formats.latex import to_latex
from shortcut_bench.reporting.results.findings import gather
from shortcut_bench.reporting.results.frame import frames_of
from shortcut_bench.reporting.results.sweeps import pick_sweep
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.across import suites_table
from shortcut_bench.reporting.tables.details import DETAILS, validation_table
from shortcut_bench.reporting.tables.scores import main_table, metric_table, overview_table
from shortcut_bench.reporting.tables.table import Cell, Section
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Quoted
from shortcut_bench.store.record import GroupMatch, Probe
from shortcut_bench.store.store import Store

pytestmark = pytest.mark.slow

CODES = codes_of(
    [
        Note("tiny_training_groups", {"groups": "cat / patch (3), dog / plain (7)"}),
        Note("leak", {"count": 12}),
        Note("tiny_test_groups", {"groups": "cat / patch (4)"}),
    ]
)
QUOTES = [
    Quoted(source="Somebody et al. (2020), Table 1", metric=metric, figures={"jtt": {name: 86.7}})
    for metric, name in [("accuracy", "train"), ("worst_group_accuracy", "all")]
]
NEEDS = [(), ("validation_groups",), ("training_groups",)]


def frame(folder, models, seeds=3, **fields):
    write_sweep(Store(folder), models, seeds, **{"size": 40} | fields)
    archive = Archive([Store(folder)])
    return frames_of(gather(archive, pick_sweep(archive, None)), Style())[0]


def across(frames, style):
    return suites_table(frames_of([each.found for each in frames], style), style)


def printed(tex):
    """The first table's caption and notes."""
    notes = re.search(r"\\footnotesize\\raggedright\n(.*?)\}\n\\end\{table", tex, re.S)
    return re.search(r"\\caption\{(.*)\}\n", tex)[1], notes[1] if notes else ""


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Forty rows, with every mark and long settings."""
    settings = [{"training.learning_rate": 0.000123456, "a_setting_with_a_very_long_name" * 2: n} for n in range(2)]
    probes = [Probe(code="z1", target="label", probe="linear", balanced_accuracy=0.7, chance=0.5)]
    record = {"leakage": probes, "group_match": GroupMatch(mean=0.8, worst=0.6, chance=0.25)}
    models = [*table_6(), Model("tuned", [ROBUST, FOOLED], "Chroma-Swap, plain cross-entropy", varied=settings)]
    models += [Model("afr", [ROBUST, CONSTANT]), Model("late")]
    models += [Model(f"method_{n}", needs=NEEDS[n % 3], record=record) for n in range(31)]
    info = {"warnings": [*CODES], "codes": CODES, "balanced_validation": True, "images_listed": 202_599}
    fields = {"quoted": QUOTES, "layout": "average_and_worst", "settings": {"training.steps": 30}}
    return frame(tmp_path_factory.mktemp("crowded"), models, 2, info=info, skip=[("late", 0, 1)], **fields)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return frame(tmp_path_factory.mktemp("usual"), [*table_6(), Model("naive_independent", label="Naive-Independent")])


@pytest.fixture(scope="module")
def every_kind(crowded, usual):
    (validation,) = frames_of(gather(crowded.found.reader.archive, crowded.found.sweep, split="validation"), Style())
    details = [make for _, make in DETAILS.values()]
    parts = []
    for style in (Style(), Style(spread="interval", notes="full")):
        tables = [make(found, style) for found in (usual, crowded) for make in (main_table, overview_table, *details)]
        tables.append(validation_table(validation, style))
        tables += [across([usual, crowded, *[usual] * more], style) for more in (0, 2, 6)]
        tables.append(metric_table(crowded, Style(quoted=True, spread=style.spread, decimals=4)))
        parts += [to_latex([table], style) for table in tables if table]
    return parts


@pytest.mark.parametrize("options", ["onecolumn", "twocolumn"])
def test_every_kind_of_table_fits_an_article(every_kind, tmp_path, options):
    log, text = typeset(tmp_path, "\\clearpage\n".join(every_kind), options)
    assert text is not None, log
    assert re.findall("Overfull.*|.*too large.*", log) == []
    assert "continued" in text
    assert not any(smaller in tex for tex in every_kind for smaller in (r"\tiny", r"\resizebox", r"\scalebox"))


def test_three_scores_with_spreads_stay_in_their_column_and_the_overview_spans_both(usual):
    assert r"\begin{table}" in to_latex([main_table(usual, Style())], Style())
    assert r"\begin{table*}" in to_latex([main_table(usual, Style())], Style(wide=True))
    assert r"\begin{table*}" in to_latex([overview_table(usual, Style())], Style())


@pytest.mark.parametrize(("options", "is_whole"), [("twocolumn", False), ("onecolumn", True)])
def test_long_labels_wrap_to_stay_in_their_column_and_only_there(usual, tmp_path, options, is_whole):
    table = main_table(usual, Style())
    cells = [Cell("84.26", spread="± 21.87", value=84.26, marks="⋄")] * 3
    labels = ["Naive-Class, by worst class", "Naive-Independent", "Chroma-VAE (z2)"]
    lines = [replace(table.lines[0], label=label, marks="ᵛ§", cells=cells) for label in labels]
    tex = to_latex([replace(table, sections=[Section(lines)])], Style())
    log, text = typeset(tmp_path, tex, options)
    assert r"\begin{table}" in tex and text is not None and "Overfull" not in log, log
    assert (labels[0] in text) == is_whole


def test_sources_follow_the_authors_headings_and_choice_of_columns(crowded):
    style = Style(columns=["ours", "quoted_2"], column_labels={"quoted_2": "Published"})
    visible = " ".join(printed(to_latex([main_table(crowded, style)], style)))
    assert "Published: from Somebody" in visible and "Quoted" not in visible


def test_data_sets_that_share_no_method_have_no_ranks_and_one_warning_each(tmp_path, capsys):
    sweeps = {"a": [Model("one"), Model("two")], "b": [Model("three")]}
    found = [frame(tmp_path / name, models, 1) for name, models in sweeps.items()]
    table = across(found, Style())
    assert len(table.columns) == 4 and "Ranks" not in " ".join(map(str, table.notes))
    plans = [each.found.plan for each in found]
    pins = [f'sweeps.{plan.suite} = {{ suite = "{plan.suite}", id = "{plan.sweep_id}" }}\n' for plan in plans]
    (tmp_path / "paper.toml").write_text("".join(pins) + 'tables.all = { kind = "suites", sweep = ["a", "b"] }')
    assert (
        main(["report", *map(str, ["--spec", tmp_path / "paper.toml", "--results", tmp_path, "--out", tmp_path])]) == 1
    )
    assert "the sweep of b did not run one, two" in capsys.readouterr().err


def test_forty_rows_beside_quoted_figures_are_one_float(crowded):
    assert to_latex([main_table(crowded, Style())], Style()).count(r"\begin{table") == 1


def test_a_caption_has_at_most_50_words(every_kind):
    captions = [printed(tex)[0] for tex in every_kind[: len(every_kind) // 2]]
    assert 40 < max(len(caption.split()) for caption in captions) <= 50


def test_what_changes_a_figures_meaning_is_printed_and_the_rest_is_a_comment(crowded):
    tex = to_latex([main_table(crowded, Style())], Style())
    visible = " ".join(printed(tex))
    needed = [
        "leak between splits: 12",
        "30 steps",
        "test groups are tiny",
        "Somebody",
        "Group-balanced validation",
        "Partial",
    ]
    assert [words for words in needed if words not in visible] == []
    full = re.sub(r"(?m)^%.*", "", to_latex([main_table(crowded, Style())], Style(notes="full")))
    for provenance in ("Preset quick", "Tiny groups in training"):
        assert provenance not in visible and provenance in full and re.search(f"^% .*{provenance}", tex, re.M)


def test_a_warning_that_finds_no_room_in_the_caption_is_printed_beneath(store):
    write_sweep(store, [Model("ours")], info={"warnings": ["word " * 60, *CODES], "codes": CODES})
    report(store)
    caption, notes = printed((store.folder / "table.tex").read_text())
    assert "leak between splits: 12" in caption and notes.count("word") == 60


def test_an_author_renames_orders_and_groups_in_plain_text_or_in_latex(store, tmp_path):
    plan = write_sweep(store, table_6(), 1)
    (tmp_path / "paper.toml").write_text(
        rf"""
        [sweeps.patch]
        suite = "made_up"
        id = "{plan.sweep_id}"
        [tables.main]
        sweep = "patch"
        caption_latex = 'On $\mathcal{{D}}$, 50\% \cite{{liu2021just}}'
        columns = ["anti", "train"]
        column_labels = {{ train = "$seen$" }}
        column_labels_latex = {{ anti = '$\alpha$' }}
        row_labels = {{ naive_class = "ERM 10³" }}
        row_labels_latex = {{ jtt = '[JTT]~\cite{{liu2021just}}' }}
        row_groups = [{{ title_latex = '\textsc{{Ours}}', methods = ["chroma_z2"] }},
                      {{ title = "R&D", methods = ["naive_class", "jtt"] }}]
    """,
        encoding="utf-8",
    )
    options = ["--spec", tmp_path / "paper.toml", "--results", store.folder.parent, "--out", tmp_path]
    assert main(["report", *map(str, options)]) == 0
    tex = (tmp_path / "main.tex").read_text()
    in_order = [r"\caption{On $\mathcal{D}$, 50\% \cite{liu2021just}}", r"Method & $\alpha$ & \$seen\$ \\"]
    in_order += [
        r"\textsc{Ours}",
        "($z_2$) &",
        r"R\&D",
        r"ERM 10\textsuperscript{3} &",
        r"[JTT]~\cite",
        r"Invariant$^{\ast}$",
    ]
    places = [tex.index(part, tex.index(r"\begin{table")) for part in in_order]
    assert places == sorted(places)
    assert re.search(r"Majority & 50.00\S* & 50.00\S* \\\\", tex)
    log, text = typeset(tmp_path, r"\input{main}", "twocolumn")
    assert text is not None and "Overfull" not in log, log


def test_across_data_sets_each_has_an_average_and_a_worst_group_and_marks_its_own_cells(tmp_path):
    perfect, dro = (1, 1, 1, 1), Model("dro", needs=("training_groups",))
    first = frame(tmp_path / "a", [dro, Model("erm", [CONSTANT])], title="Birds")
    second = frame(tmp_path / "b", [dro, Model("erm", [perfect])], title="Faces", skip=[("erm", 0, 1)])
    table = across([first, second], Style())
    assert [(column.group, column.name) for column in table.columns[:4]] == [
        (title, name) for title in ("Birds", "Faces") for name in ("Average", "Worst group")
    ]
    assert [section.title for section in table.sections] == ["Given no group labels", "Given training groups"]
    erm = table.lines[0]
    assert [(cell.value, cell.marks) for cell in erm.cells[:4]] == [(50, "ᶜ"), (0, "ᶜ"), (100, "ᵖ"), (100, "ᵖ")]
    assert erm.flags == ()
    chosen = across([first, second], Style(columns=["b", "a.worst_group"], column_labels={"b": "CelebA"}))
    assert [column.title for column in chosen.columns] == [
        "CelebA, Average",
        "CelebA, Worst group",
        "Birds, Worst group",
    ]
