import io
import re
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_records import CONSTANT, FOOLED, ROBUST, Model, cell, read_csv, table_6, write_sweep
from markdown_it import MarkdownIt
from report_tools import outputs, report, typeset

from shortcut_bench.reporting import escaping
from shortcut_bench.reporting.build import build_report
from shortcut_bench.store.plan import Quoted
from shortcut_bench.store.record import Probe

PERFECT = (1, 1, 1, 1)
QUOTED = Quoted(source="Somebody (2020)", metric="accuracy", figures={"jtt": {"train": 90.9, "anti": 6.52}})


def tex_lines(store, name="table.tex"):
    """The first cell of each row, and the rules."""
    body = (store.folder / name).read_text().split("\\toprule\n")[1].split("\\bottomrule")[0]
    return [re.split(r" & |\$\^| \{", line)[0] for line in body.splitlines()]


def bold_rows(store, distribution="anti"):
    rows = read_csv(store.folder / "table.csv")
    return {
        r["method"] for r in rows if (r["distribution"], r["metric"], r["bold"]) == (distribution, "accuracy", "true")
    }


def test_the_csv_keeps_the_contract(store):
    built = build_report(store, write_sweep(store, [Model("majority", [CONSTANT]), Model("patch", [(1, 0, 0, 1)])], 1))
    text, rows = (store.folder / "table.csv").read_text(), read_csv(store.folder / "table.csv")
    assert built.complete
    assert text.startswith("suite,method,distribution,metric,mean,std,ci_low,ci_high,n,")
    assert len({(row["method"], row["distribution"], row["metric"]) for row in rows}) == len(rows) == 2 * 4 * 4
    assert {(row["std"], row["n"], row["interval_covers"]) for row in rows} == {("", "1", "test sampling")}
    means = [float(cell(store.folder, "patch", name)["mean"]) for name in ("train", "neutral", "anti", "all")]
    assert means == [100, 50, 0, 50]
    assert [cell(store.folder, name)["collapsed"] for name in ("majority", "patch")] == ["true", "false"]


def test_one_seed_shows_no_spread_anywhere_and_says_what_its_interval_covers(store, capsys):
    build_report(store, write_sweep(store, table_6(), seeds=1)).print()
    texts = [capsys.readouterr().out, *(content.decode() for content in outputs(store.folder).values())]
    assert not any("±" in text or r"\pm" in text for text in texts)
    assert "test sampling only" in (store.folder / "table.md").read_text()


@pytest.mark.slow
def test_table_6s_rows_take_its_order_columns_and_rule(store):
    build_report(store, write_sweep(store, table_6()[::-1]))
    assert tex_lines(store) == [
        *("Method", r"\midrule", "Invariant", "Naive-Class", "JTT"),
        *(r"\midrule", "Chroma-VAE ($z_1$)", "Chroma-VAE ($z_2$)", r"\midrule", "Majority"),
    ]
    assert re.findall(r"_\{\\mathrm\{(\w+)", (store.folder / "table.tex").read_text()) == ["tr", "neut", "anti"]


def test_further_methods_are_set_apart_by_what_they_were_given_and_bold_only_among_their_peers(store):
    models = [
        Model("invariant", [PERFECT], needs=("shortcut_free_data",)),
        Model("invariant_too", [PERFECT], needs=("shortcut_free_data",)),
        Model("dro", [PERFECT], needs=("training_groups",)),
        Model("subg", [FOOLED], needs=("training_groups",)),
        Model("tuned", [FOOLED, PERFECT], rule="worst_group"),
        Model("swap", [(0.8,) * 4], training={"class_balanced": True}),
        Model("twin", [(0.8,) * 4]),
        Model("naive_class", [FOOLED]),
    ]
    build_report(store, write_sweep(store, models, seeds=1, size=400))
    markdown = (store.folder / "table.md").read_text()
    assert re.findall(r"^\| \*?([^|*]+?)\*? \|", markdown, re.M)[2:14] == [
        *("Given no group labels", "swap§", "twin", "naive_class", "Given validation groups", "tuned"),
        *("Given training groups", "dro", "subg", "Given shortcut-free data (oracle)", "invariant", "invariant_too"),
    ]
    assert "§ Class-balanced" in markdown
    best = max(["swap", "twin"], key=lambda name: float(cell(store.folder, name)["mean"]))
    assert bold_rows(store) == {best, "dro"}


def test_holes_and_notes_are_shown_with_their_reasons(store):
    models = [
        Model("broken", record={"status": "failed", "reason": "the loss is NaN"}),
        Model("dfr", record={"status": "not_applicable", "reason": "this data has no groups"}),
        Model("waiting"),
        Model("dro", record={"notes": ["One group is empty."]}),
    ]
    build_report(store, write_sweep(store, models, 1, skip=[("waiting", 0, 0)], notes=["These settings are ours."]))
    rows = [cell(store.folder, name) for name in ("broken", "dfr", "waiting")]
    assert [(row["status"], row["mean"]) for row in rows] == [("failed", ""), ("not_applicable", ""), ("missing", "")]
    for name in ("table.tex", "table.md", "report.html"):
        text = (store.folder / name).read_text()
        for words in ("the loss is NaN", "n/a: this data has no groups", "missing", "group is empty", "are ours"):
            assert words in text, name


def test_a_method_that_does_not_apply_is_no_hole(store):
    models = [Model("ours"), Model("dfr", record={"status": "not_applicable", "reason": "no groups"})]
    assert build_report(store, write_sweep(store, models)).complete


def test_a_distribution_that_the_data_cannot_have_keeps_its_column(store):
    info = {"distributions": ["train", "neutral"], "unavailable": {"test_anti": "no pairing was rare"}}
    assert build_report(store, write_sweep(store, [Model("ours", [PERFECT])], 1, info=info)).complete
    tex = (store.folder / "table.tex").read_text()
    assert r"ours & 100.00 & 100.00 & \textit{n/a}" in tex
    assert "anti is n/a: no pairing was rare." in tex


def test_the_comments_have_the_preset_the_data_count_and_the_seeds(store):
    build_report(store, write_sweep(store, [Model("ours")], 3, info={"images_used": 30000, "images_listed": 202599}))
    assert "Preset quick; 30,000 of 202,599 listed images; 3 seeds" in (store.folder / "table.tex").read_text()


def test_each_value_of_a_shortcut_gets_its_own_table(store):
    build_report(store, write_sweep(store, [Model("ours")], rates=(0.5, 0.9)))
    tex = (store.folder / "table.tex").read_text()
    assert re.findall(r"caption.*probability = ([\d.]+)\).*\n\\label\{(.*)\}", tex) == [
        ("0.5", "tab:made_up-1"),
        ("0.9", "tab:made_up-2"),
    ]
    variants = {(row["variant"], row["n"]) for row in read_csv(store.folder / "table.csv")}
    assert variants == {("shortcut.probability = 0.5", "2"), ("shortcut.probability = 0.9", "2")}


def test_a_suite_can_ask_for_auroc_too(store):
    build_report(store, write_sweep(store, [Model("ours")], also_show=["auroc"]))
    assert all("AUROC" in (store.folder / name).read_text() for name in ("table.tex", "table.md"))


def test_rows_that_share_a_model_share_their_lines_of_the_leakage_table(store):
    readings = [("z1", "shortcut", 0.99), ("z1", "label", 0.7), ("z2", "shortcut", 0.55), ("z2", "label", 0.9)]
    probes = [Probe(code=c, target=t, probe="linear", balanced_accuracy=a, chance=0.5) for c, t, a in readings]
    build_report(store, write_sweep(store, [Model(name, record={"leakage": probes}) for name in "ab"], 1))
    tex = (store.folder / "tables/leakage.tex").read_text()
    assert "{a, b}" in tex
    assert tex.count(r"from $z_2$ & 55.00 & \textit{n/a} & 90.00") == 1


def test_options_choose_the_metric_rows_spread_decimals_caption_and_label(store):
    write_sweep(store, [Model("a", [PERFECT]), Model("b"), Model("c", [CONSTANT])], seeds=1)
    options = "--metric", "balanced_accuracy", "--methods", "c,a", "--spread", "interval", "--decimals", "1"
    assert report(store, *options, "--caption", "50% of mine", "--label", "tab:mine") == 0
    tex = (store.folder / "table.tex").read_text()
    assert tex_lines(store)[2:] == ["c", "a"]
    assert r"\textbf{100.0} [97.4, 100.0]" in tex  # Two classes of 100: 100 - 3.62 / sqrt(2).
    assert "\\caption{50\\% of mine}\n\\label{tab:mine}" in tex
    assert "% Preset quick" in tex
    report(store, "--bare")
    lines = [line for line in (store.folder / "table.tex").read_text().splitlines() if not line.startswith("%")]
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lrrr}", r"\end{tabular}")


@pytest.mark.parametrize("layout", ["distributions", "average_and_worst"])
def test_columns_can_name_any_figure_and_the_caption_then_names_its_metric(store, layout):
    write_sweep(store, [Model("ours", [(1, 0, 1, 1)])], 1, 40, layout=layout)
    assert report(store, "--columns", "worst_group,anti,balanced_accuracy_on_train", "--decimals", "0") == 0
    tex = (store.folder / "table.tex").read_text()
    assert r"ours & 0 & 50 & 100 \\" in tex and "Worst group" in tex
    metrics = re.search(r"caption\{Made-up patch: test (.*) \(", tex)[1]
    assert set(re.split(", | and ", metrics)) == {"accuracy", "worst-group accuracy", "balanced accuracy"}


@pytest.mark.slow
def test_published_figures_appear_only_when_asked_for_and_are_marked_as_quoted(store):
    write_sweep(store, table_6(), quoted=[QUOTED])
    report(store)
    assert "Somebody" not in (store.folder / "table.tex").read_text()
    report(store, "--quoted")
    tex = (store.folder / "table.tex").read_text()
    assert r"\textit{90.90} & \textit{6.52}" in tex
    assert "Quoted from Somebody (2020); not measured here." in tex


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--metric", "acuracy"], "Did you mean accuracy"),
        (["--methods", "our"], "Did you mean ours"),
        (["--methods", ","], "is empty"),
        (["--selection", "worst_grup"], "Did you mean worst_group"),
        (["--decimals", "-1"], "from 0 to 6"),
        (["--label", "a}b"], "cannot take the label"),
        (["--columns", "ant"], "Did you mean anti"),
        (["--columns", "worst_grup"], "Did you mean worst_group"),
        (["--caption-latex", "50% of"], "would swallow"),
        (["--caption-latex", r"$\mathcal{D$"], "would swallow"),
        (["--caption-latex", "a", "--caption", "b"], "two captions"),
        (["--text-width", "5.5"], "in points"),
        (["--quoted"], "quotes no published"),
        (["--sweep", "zzz"], "no sweep's id starts"),
        (["--results", "nowhere"], "there is no folder nowhere"),
    ],
)
def test_a_bad_option_exits_2_and_changes_no_file(store, capsys, options, words):
    build_report(store, write_sweep(store, [Model("ours")], 1))
    before = outputs(store.folder)
    assert report(store, *options) == 2
    assert words in capsys.readouterr().err
    assert outputs(store.folder) == before


@pytest.mark.slow
def test_every_table_compiles_with_booktabs_alone_and_odd_names_read_right(store):
    names = [
        "a%b&c#d$e{f}g\\h",
        "x<y>z|--v",
        "Zoë Müller Çelik",
        "[1] first",
        "*star",
        "(a) β-VAE",
        "a_b~c^d",
        "Łódź 猫",
    ]
    models = [Model(name, [ROBUST, FOOLED], varied=[{name: 1}, {name: name}]) for name in names]
    build_report(store, write_sweep(store, models, title="100% _mine_ #1", notes=names))
    files = [name for name in sorted(outputs(store.folder)) if name.endswith(".tex")]
    log, text = typeset(store.folder, "".join(f"\\input{{{name}}}\\clearpage\n" for name in files))
    assert text is not None, log
    text = unicodedata.normalize("NFC", text)
    assert [name for name in names[:6] if name not in text] == []
    assert "[U+732B]" in text


def test_prose_can_cite_a_cell_and_citing_a_hole_stops_the_paper(store):
    build_report(
        store, write_sweep(store, [Model("naive_class", [(1, 0, 0, 1)]), Model("late")], 1, skip=[("late", 0, 0)])
    )
    key = "made_up/naive_class/neutral/accuracy"
    _, text = typeset(store.folder, f"\\input{{macros}}It scores \\sbresult{{{key}}} with \\sbresult[n]{{{key}}} seed.")
    assert "It scores 50.00 with 1 seed." in text
    log, text = typeset(store.folder, r"\input{macros}\sbresult{made_up/late/anti/accuracy}")
    assert text is None
    assert "There is no mean for made_up/late" in log


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)"])
def test_a_name_that_looks_like_a_formula_stays_text_in_the_csv(store, name):
    build_report(store, write_sweep(store, [Model(name)], 1))
    assert {(row["method"], row["label"]) for row in read_csv(store.folder / "table.csv")} == {(f"'{name}", f"'{name}")}


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text("ab_*`[]()<>&|\\~#!$-+; ", min_size=1).map(str.strip).filter(bool))
def test_markup_stays_text_in_a_markdown_cell(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(f"| {escaping.markdown(name)} |\n| --- |")
    (inline,) = [token for token in tokens if token.type == "inline"]
    assert [(child.type, child.content) for child in inline.children] == [("text", name)]


def test_the_terminal_obeys_nothing_in_a_name(store, capsys):
    build_report(store, write_sweep(store, [Model("ours", label="[red]x[/red]\x1b[2J")])).print()
    printed = capsys.readouterr().out
    assert "[red]x[/red]" in printed
    assert "\x1b" not in printed


@pytest.mark.slow
def test_an_80_column_terminal_that_knows_only_ascii_gets_every_digit(store, monkeypatch):
    built = build_report(store, write_sweep(store, table_6(), seeds=3))
    screen = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(screen, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    built.print()
    screen.seek(0)
    printed = re.sub(r"\x1b\[[\d;]*m", "", screen.read())
    assert max(map(len, printed.splitlines())) <= 80
    assert f"{float(cell(store.folder, 'chroma_z2', 'all', 'worst_group_accuracy')['mean']):.2f}" in printed
