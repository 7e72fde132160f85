"""Built-in suites from files on disk to a table, with a few steps of training."""

import numpy as np
import pytest
from small_sets import write_celeba, write_image
from toys import ANY_ENCODER

import shortcut_bench as sb

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_figures")]
BRIEF = {"training.steps": 2, "training.batch_size": 4}


def test_every_method_runs_on_waterbirds_in_the_official_layout(tmp_path):
    lines = ["img_id,img_filename,y,split,place,place_filename"]
    for split, label, place in np.ndindex(3, 2, 2):
        for _ in range(12 if label == place else 4):
            name = f"00{label}.Bird/Bird_{len(lines)}.jpg"
            write_image(tmp_path / "waterbirds" / name, len(lines), (40, 30))
            lines.append(f"{len(lines)},{name},{label},{split},{place},/o/ocean/1.jpg")
    (tmp_path / "waterbirds/metadata.csv").write_text("\n".join(lines))
    table = sb.run(
        "waterbirds",
        methods=ANY_ENCODER,
        trials=1,
        preset="quick",
        settings=BRIEF | {"data.size": 32},
        data_root=tmp_path,
        results=tmp_path / "results",
    )
    done = table.query("metric == 'accuracy' and status == 'done'")
    assert set(done.method) >= set(ANY_ENCODER)
    assert set(done.distribution) == {"train", "neutral", "anti", "test", "all"}


def test_the_paper_preset_runs_on_full_size_faces_and_chooses_among_jtts_sixteen_settings(tmp_path):
    write_celeba(tmp_path / "celeba", size=(178, 218))
    table = sb.run(
        "celeba_patch",
        methods="jtt,chroma_z2",
        preset="paper",
        settings=BRIEF,
        data_root=tmp_path,
        results=tmp_path / "results",
    )
    assert table.status.eq("done").all()
    assert table.groupby("method").candidates.first().to_dict() == {"jtt": 16, "chroma_z2": 1}
    assert sb.load_model(tmp_path / "results/celeba_patch", "jtt").image_shape == (3, 64, 64)
