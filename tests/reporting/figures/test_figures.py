import io

import numpy as np
import pytest
from made_up_records import Model, picture, table_6, write_sweep
from PIL import Image
from report_tools import in_browser, outputs, report

from shortcut_bench.core.picture import Picture
from shortcut_bench.reporting.build import build_report
from shortcut_bench.reporting.figures import drawing
from shortcut_bench.reporting.figures.charts import Chart, PictureSheet, charts
from shortcut_bench.reporting.style import Style


def figure_names(store):
    return {path.name for path in (store.folder / "figures").iterdir()}


def contents(store, plan):
    return {chart.name: chart for chart in charts(build_report(store, plan).frames, Style())}


@pytest.mark.slow
def test_figures_are_drawn_once_redrawn_if_damaged_and_gone_when_their_sweep_is(store, figures, monkeypatch):
    models = table_6()
    models[3].pictures = models[4].pictures = [picture("reconstructions")]
    plan = write_sweep(store, [*models, Model("swap", label="$x^$ 猫", pictures=[picture("swaps")])])
    build_report(store, plan)
    plots = {f"{name}.{kind}" for name in ("distributions", "groups", "curves", "grid_jtt") for kind in ("pdf", "png")}
    assert figure_names(store) == plots | {"data.png", "reconstructions_chroma_z1.png", "swaps_swap.png"}

    before, drawn, draw = outputs(store.folder), [], drawing.draw
    monkeypatch.setattr(drawing, "draw", lambda chart, formats: drawn.append(chart.name) or draw(chart, formats))
    (store.folder / "figures/groups.pdf").write_bytes(b"cut short")
    build_report(store, plan)
    next(store.folder.glob("figures/groups.pdf.*.edited")).unlink()
    assert (drawn, outputs(store.folder)) == (["groups"], before)

    (store.folder / "figures/mine.png").write_bytes(b"the user's own")
    build_report(store, write_sweep(store, [Model("late")], 1, skip=[("late", 0, 0)]))
    assert figure_names(store) == {"data.png", "mine.png"}


@pytest.mark.slow
def test_the_sweep_figure_orders_the_shortcuts_rates_and_shows_anti_accuracy(store):
    plan = write_sweep(store, [Model("patch", [(1, 0, 0, 1)])], rates=(0.9, 0.5, 0.7))
    sweep = contents(store, plan)["sweep"]
    assert (sweep.x_label, sweep.content.positions) == ("shortcut.probability", [0.5, 0.7, 0.9])
    assert [point.mean for point in sweep.content.series[0][1]] == [0, 0, 0]
    assert contents(store, plan)["sweep-worst-group"].y_label.startswith("Worst")
    assert drawing.draw(sweep, ["pdf"])["pdf"].startswith(b"%PDF")


def test_the_grid_puts_each_candidate_in_its_place_and_the_data_picture_has_the_counts(store):
    varied = [{"epochs": epochs, "weight": weight} for epochs in (1, 3) for weight in (2, 5, 50)]
    skills = [(1,) * 4 if values == {"epochs": 3, "weight": 5} else (0,) * 4 for values in varied]
    made = contents(store, write_sweep(store, [Model("jtt", skills, varied=varied)]))
    assert made["grid_jtt"].content.panels["train_accuracy"] == [[0, 0, 0], [0, 100, 0]]
    assert made["grid_jtt"].content.chosen == (1, 1)
    assert ["cat, patch", "0", "0", "0", "0", "100"] in made["data"].content.counts


@pytest.mark.parametrize("colour", [(200,), (10, 20, 250)])
def test_a_picture_keeps_its_colours_and_its_rows(colour):
    images = np.zeros((2, 3, len(colour), 16, 8), np.uint8)
    images[1] = np.array(colour)[:, None, None]
    png = drawing.draw(Chart("", "", PictureSheet(Picture("data", "", images, ["", ""], ["", "", ""]), [])), ["png"])[
        "png"
    ]
    matches = (np.array(Image.open(io.BytesIO(png)).convert("RGB")) == np.resize(colour, 3)).all(axis=2)
    assert matches[len(matches) // 2 :].mean() > 0.4
    assert matches[: len(matches) // 3].mean() < 0.01


@pytest.mark.slow
def test_a_report_of_private_data_holds_no_image_path_or_file_name(store, figures):
    models = [
        Model("ours", pictures=[picture("reconstructions")], training={"weights": "/home/secret/net.pt"}),
        Model("broken", record={"status": "failed", "reason": "cannot read secret_007.png"}),
    ]
    command = "shortcut-bench run --suite /home/secret/x.toml --set data.file=secret.csv --set 'data.images=a secret'"
    write_sweep(store, models, info={"private": True}, settings={"data.file": "secret.csv"}, command=command)
    report(store)
    assert not any(name.startswith(("data", "reconstructions")) for name in figure_names(store))
    assert [name for name, content in outputs(store.folder).items() if b"secret" in content] == []


@pytest.mark.slow
def test_in_a_browser_the_page_leads_with_the_answer_sorts_switches_and_fits_a_phone(store, figures, tmp_path):
    label = "<img src=x onerror=\"document.title='broken'\">"
    build_report(store, write_sweep(store, [*table_6(), Model("late", label=label)], 1, skip=[("late", 0, 0)]))
    script = """
        const view = () => [...document.querySelectorAll(".view")].filter((v) => v.offsetHeight);
        const names = () => [...view()[0].querySelectorAll("th[scope=row]")].map((th) => th.firstChild.data.trim());
        const sort = () => { view()[0].querySelectorAll("thead button")[3].click(); return names(); };
        const orders = [names(), sort(), sort(), sort()];
        document.querySelectorAll(".switch button")[4].click();
        return {
            orders, title: document.title, views: view().map((v) => v.querySelector(".caption").textContent),
            headline: document.querySelector(".headline").textContent,
            overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
            images: [...document.images].map((image) => image.naturalWidth > 0 && image.src.startsWith("data:")),
            fetched: window.performance.getEntriesByType("resource").length,
        };
    """
    for width in (1280, 360):
        seen = in_browser(store.folder / "report.html", script, tmp_path, width)
        original, descending, ascending, restored = seen["orders"]
        assert seen["headline"] == "Chroma-VAE (z2) resists the shortcut."
        assert descending[:3] == ["Invariant", "Chroma-VAE (z2)", "Majority"] == ascending[-2:-5:-1]
        assert descending[-1] == ascending[-1] == label
        assert restored == original != descending
        assert ["AUROC" in caption for caption in seen["views"]] == [True]
        assert seen["images"] == [True] * 5
        assert (seen["overflow"], seen["fetched"], seen["title"]) == (0, 0, "Made-up patch · Shortcut Bench")
