import os
from pathlib import Path

import numpy as np
import pytest
from small_sets import PARTS, assert_parts_are_disjoint, loaded, prepared

import shortcut_bench as sb

pytestmark = pytest.mark.real_data


def root_with(*folders):
    root = os.environ.get("SHORTCUT_BENCH_DATA")
    if not root or not all((Path(root) / folder).is_dir() for folder in folders):
        pytest.skip(f"SHORTCUT_BENCH_DATA does not have {' and '.join(folders)}")
    return Path(root)


def test_real_celeba_has_the_groups_that_pandas_counts():
    import pandas as pd

    root = root_with("celeba/img_align_celeba")
    faces = pd.read_csv(root / "celeba/list_attr_celeba.txt", sep=r"\s+", skiprows=1)
    faces["split"] = pd.read_csv(root / "celeba/list_eval_partition.txt", sep=" ", header=None, index_col=0)[1]
    faces = faces.loc[[path.name for path in (root / "celeba/img_align_celeba").glob("*.jpg")]]
    listed = loaded(root, {"source": "celeba", "group": "Male"})
    found = pd.crosstab(listed.splits, [listed.labels, listed.groups])
    assert found.to_numpy().tolist() == pd.crosstab(faces.split, [faces.Blond_Hair, faces.Male]).to_numpy().tolist()


def test_real_x_rays_have_no_patient_and_no_identical_image_in_two_splits(tmp_path):
    root = root_with("nih", "chest_xray")
    data = prepared(tmp_path, {"source": "chest_xray", "size": 16}, {"kind": "natural"}, root)
    assert_parts_are_disjoint(data)
    parts = [
        {image.tobytes() for name in names if name in data.splits for image in data.splits[name].images}
        for names in PARTS.values()
    ]
    assert sum(map(len, parts)) == len(set().union(*parts))
    train = data.splits["train"]
    assert np.mean(train.labels == train.shortcuts) == pytest.approx(0.9, abs=0.001)


def test_real_waterbirds_validate_on_trainings_mix(tmp_path):
    info = prepared(tmp_path, {"source": "waterbirds", "size": 16}, root=root_with("waterbirds")).info
    assert info.counts["train"] == [[3498, 184], [56, 1057]]
    np.testing.assert_allclose(info.counts["validation"], [[467, 25], [7, 133]], atol=1)


def test_the_real_imdb_reviews_that_we_take_for_originals_are_in_the_authors_file_of_originals(tmp_path):
    import pandas as pd

    root = root_with("imdb_counterfactual")
    originals = {*pd.read_csv(root / "imdb_counterfactual/orig/train.tsv", sep="\t").Text.str.strip()}
    train = sb.load_splits("imdb_counterfactual", data_root=root, cache=tmp_path)["train"]
    is_original = np.array([text in originals for text, _ in train])
    assert np.mean(is_original == (np.asarray(train.shortcuts) == 0)) > 0.99
    assert is_original.mean() == pytest.approx(0.95, abs=0.005)
