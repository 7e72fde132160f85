import re
import subprocess
from pathlib import Path

from made_up_records import Model, write_sweep
from report_tools import program, report, typeset

CHECKOUT = Path(__file__).parents[2]
LIBRARY = (CHECKOUT / "benchmark/reporting/references.bib").read_text(encoding="utf-8")
KEYWORDS = {word for words in re.findall(r"keywords = \{(.*)\}", LIBRARY) for word in words.split(", ")}
METHODS = sorted(word for word in KEYWORDS if ":" not in word)
DATA = sorted(word.removeprefix("data:") for word in KEYWORDS if word.startswith("data:"))
OWN = "@article{me2030mine,\n author = {Me}, title = {Mine}, journal = {J}, year = {2030}}"


def keys(path):
    return set(re.findall(r"^@\w+\{(.*),", path.read_text(), re.M))


def test_every_built_in_method_and_public_source_has_a_paper():
    methods = {file.stem for file in (CHECKOUT / "methods").glob("[a-z]*.py")} - {"my_model"}
    sources = {file.stem for file in (CHECKOUT / "datasets/sources").glob("[a-z]*.py")}
    assert methods <= set(METHODS)
    assert sources - set(DATA) == {"folders", "table", "chest_xray"}  # The last is cited by hospital.


def test_the_entries_are_those_of_the_rows_shown_and_their_data(store):
    models = [Model("xrm+dfr"), Model("jtt"), Model("mine", bibtex=OWN), Model("a@b")]
    write_sweep(store, models, 1, 8, source={"source": "chest_xray", "hospitals": ["nih", "kermany"]})
    report(store, "--methods", "xrm+dfr,mine,a@b")
    assert keys(store.folder / "references.bib") == {
        *("pezeshki2024discovering", "kirichenko2023last", "me2030mine", "wang2017chestx", "kermany2018identifying")
    }
    assert "% a b: no entry is known" in (store.folder / "references.bib").read_text()


def test_bibtex_reads_every_entry_without_a_warning(store):
    write_sweep(store, [Model("mine", bibtex=LIBRARY + OWN)], 1, 8)
    report(store)
    body = r"Text.\nocite{*}\bibliographystyle{plain}\bibliography{references}"
    typeset(store.folder, body)
    done = subprocess.run([program("bibtex"), "paper"], cwd=store.folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and "Warning" not in done.stdout, done.stdout
    log, text = typeset(store.folder, body)
    assert f"[{LIBRARY.count('@') + 1}]" in text and "Chroma-VAE" in text, log


def test_an_authors_own_references_are_never_overwritten(store, tmp_path):
    write_sweep(store, [Model("jtt")], 1, 8)
    (tmp_path / "references.bib").write_text(OWN)
    report(store, "--out", tmp_path)
    assert (keys(tmp_path / "references.bib"), keys(tmp_path / "shortcut-bench.bib")) == (
        {"me2030mine"},
        {"liu2021just"},
    )
