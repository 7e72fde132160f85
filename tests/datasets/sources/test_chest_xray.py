"""Each fixture's images are noise, so an image's pixels tell which file, and so which patient, it came from."""

import shutil

import numpy as np
import pytest
from PIL import Image
from small_sets import PARTS, mix, prepared, refusal, write_image

pytestmark = pytest.mark.slow

DATA, NATURAL = {"source": "chest_xray", "size": 8}, {"kind": "natural", "pairs": [0, 1]}


@pytest.fixture
def patients(tmp_path):
    """Writes the three sets, and maps each image's pixels to its patient."""
    found = {}

    def add(path, patient):
        write_image(tmp_path / path, len(found))
        with Image.open(tmp_path / path) as image:
            found[image.convert("L").tobytes()] = patient

    nih = ["Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,OriginalImage[Width,Height]"]
    chexpert = ["Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Pneumonia"]
    for patient in range(1, 31):
        for visit, finding in enumerate(["No Finding", "Edema|Pneumonia" if patient % 2 else "No Finding", "Mass"]):
            add(f"nih/images/{patient:08d}_{visit:03d}.png", ("nih", patient))
            nih.append(f"{patient:08d}_{visit:03d}.png,{finding},{visit},{patient},58,8,8")
        for folder, number in (("train", 1), ("test", 2)):
            add(f"chest_xray/{folder}/PNEUMONIA/person{patient}_virus_{number}.jpeg", ("person", patient))
        add(f"chest_xray/train/NORMAL/{'NORMAL2-' * (patient % 2)}IM-{patient:04d}-0001.jpeg", ("im", patient))
        studies = ["Frontal,PA,1.0,", "Frontal,AP,,1.0", "Frontal,AP,,-1.0", "Lateral,,,1.0", "Frontal,AP,,0.0"]
        for study, findings in enumerate(studies):
            path = f"CheXpert-v1.0-small/{'train' if patient < 29 else 'valid'}/patient{patient:05d}/study{study}/v.jpg"
            add(path, ("chexpert", patient))
            chexpert.append(f"{path},Male,60,{findings}")
    (tmp_path / "nih/Data_Entry_2017_v2020.csv").write_text("\n".join([*nih, "00000099_000.png,Pneumonia,0,99,5,8,8"]))
    (tmp_path / "CheXpert-v1.0-small/train.csv").write_text("\n".join(chexpert[:-10]))
    (tmp_path / "CheXpert-v1.0-small/valid.csv").write_text("\n".join(chexpert[:1] + chexpert[-10:]))
    return found


def totals(info):
    return sum(np.array(info.counts[name]) for name in ("train", "group_fit", "group_select", "test_test")).tolist()


@pytest.mark.parametrize("hospitals", [["nih", "kermany"], ["chexpert", "nih"], ["kermany", "chexpert"]])
def test_any_two_hospitals_pair_with_no_patient_in_two_splits(patients, tmp_path, hospitals):
    data = prepared(tmp_path, DATA | {"hospitals": hospitals}, NATURAL)
    parts = [
        {patients[image.tobytes()] for name in names if name in data.splits for image in data.splits[name].images}
        for names in PARTS.values()
    ]
    assert sum(map(len, parts)) == len(set().union(*parts))
    for name, agreement in (("train", 0.9), ("neutral", 0.5), ("anti", 0.1)):
        own, other = agreement / 2, (1 - agreement) / 2
        assert np.allclose(mix(data.splits[f"test_{name}"]), [[own, other], [other, own]])
    assert np.mean(data.splits["train"].labels) == 0.5


def test_other_findings_are_left_out_and_absent_images_are_counted(patients, tmp_path):
    info = prepared(tmp_path, DATA | {"balance_classes": False}).info
    assert totals(info) == [[45, 30], [15, 60]]
    assert (info.images_used, info.images_listed) == (150, 151)


@pytest.mark.parametrize(("uncertain", "counts"), [("drop", [30, 30]), ("positive", [30, 60]), ("negative", [60, 30])])
def test_chexperts_uncertain_cases_follow_the_setting(patients, tmp_path, uncertain, counts):
    data = DATA | {"hospitals": ["chexpert", "nih"], "uncertain": uncertain, "balance_classes": False}
    assert [row[0] for row in totals(prepared(tmp_path, data).info)] == counts


def test_a_copy_under_another_patients_name_is_dropped(patients, tmp_path):
    folder = tmp_path / "chest_xray/train/PNEUMONIA"
    shutil.copy(folder / "person1_virus_1.jpeg", folder / "person2_bacteria_9.jpeg")
    info = prepared(tmp_path, DATA | {"balance_classes": False}).info
    assert totals(info) == [[45, 30], [15, 60]]
    assert "Copies of another image were dropped: 1." in info.notes


def test_the_older_nih_list_and_kaggles_nesting_read_alike(patients, tmp_path):
    official = prepared(tmp_path, DATA, NATURAL).info
    table = tmp_path / "nih/Data_Entry_2017_v2020.csv"
    old = "".join(f"{line},\r\n" for line in table.read_text().replace(",58,", ",058Y,").splitlines())
    table.with_name("Data_Entry_2017.csv").write_bytes(old.encode())
    table.unlink()
    for number, image in enumerate(sorted((tmp_path / "nih/images").iterdir())):
        (folder := tmp_path / f"nih/images_{number % 12 + 1:03d}/images").mkdir(parents=True, exist_ok=True)
        image.rename(folder / image.name)
    inner = (tmp_path / "chest_xray").rename(tmp_path / "inner")
    (tmp_path / "chest_xray/__MACOSX/chest_xray/train/NORMAL").mkdir(parents=True)
    (tmp_path / "chest_xray/__MACOSX/chest_xray/train/NORMAL/._IM-0002-0001.jpeg").write_bytes(b"fork")
    (inner / "val/NORMAL").mkdir(parents=True)
    (inner / "train/NORMAL/IM-0002-0001.jpeg").rename(inner / "val/NORMAL/IM-0002-0001.jpeg")
    inner.rename(tmp_path / "chest_xray/chest_xray")
    assert prepared(tmp_path, DATA, NATURAL).info == official


WITH_CHEXPERT = DATA | {"hospitals": ["chexpert", "nih"]}
BATCHES = ["CheXpert-v1.0 batch 1 (validate & csv)"]
BATCHES += [f"CheXpert-v1.0 batch {number + 1} (train {number})" for number in (1, 2, 3)]


def as_stanford_sends_it(root, place="chexpert/{}"):
    """Batches 2, 3 and 4 get 10, 10 and 8 patients, and batch 1 the other two. Each has two images that count."""
    folders = [root / place.format(name, name) for name in BATCHES]
    for folder in folders:
        folder.mkdir(parents=True)
    small = root / "CheXpert-v1.0-small"
    for number, patient in enumerate(sorted((small / "train").iterdir())):
        patient.rename(folders[1 + number // 10] / patient.name)
    (small / "valid").rename(folders[0] / "valid")
    for name in ("train.csv", "valid.csv"):
        (folders[0] / name).write_text((small / name).read_text().replace("v1.0-small", "v1.0"))
    shutil.rmtree(small)
    return folders


@pytest.mark.parametrize("place", ["{}", "chexpert/{}", "CheXpert/chexpertchestxrays-u20210408/{}/{}"])
def test_stanfords_batches_read_like_one_folder(patients, tmp_path, place):
    whole = prepared(tmp_path, WITH_CHEXPERT).info
    as_stanford_sends_it(tmp_path, place)
    assert prepared(tmp_path, WITH_CHEXPERT).info == whole


def test_the_batches_are_found_when_the_lists_are_moved_or_the_root_is_the_first(patients, tmp_path):
    whole = prepared(tmp_path, WITH_CHEXPERT).info
    first = as_stanford_sends_it(tmp_path)[0]
    (first / "nih").symlink_to(tmp_path / "nih")
    assert prepared(tmp_path, WITH_CHEXPERT, root=first).info == whole
    (first / "train.csv").rename(first.parent / "train.csv")
    assert prepared(tmp_path, WITH_CHEXPERT).info == whole


@pytest.mark.parametrize(
    ("lost", "missing", "cause"),
    [
        ([BATCHES[2], BATCHES[3]], 36, "unpack batch 3 (train 2) and batch 4 (train 3)"),
        ([f"{BATCHES[1]}/patient00003"], 2, "A batch is incomplete"),
    ],
)
def test_a_download_with_batches_missing_says_how_much_and_which(patients, tmp_path, lost, missing, cause):
    as_stanford_sends_it(tmp_path)
    for name in lost:
        shutil.rmtree(tmp_path / "chexpert" / name)
        (tmp_path / "chexpert" / f"{name}.zip").touch()
    info = prepared(tmp_path, WITH_CHEXPERT).info
    assert f"{missing} of its 60 images" in info.warnings[0] and cause in info.warnings[0]
    assert f"CheXpert {60 - missing} of 60" in info.notes[0]


def test_a_download_without_its_lists_names_the_batch_that_has_them(patients, tmp_path):
    first = as_stanford_sends_it(tmp_path)[0]
    (first / "valid.csv").unlink()
    assert "valid.csv is missing" in prepared(tmp_path, WITH_CHEXPERT).info.warnings[0]
    shutil.rmtree(first)
    assert "unpack batch 1 (validate & csv)" in refusal(tmp_path, WITH_CHEXPERT)


def test_an_image_whose_patient_is_unknown_is_refused(patients, tmp_path):
    write_image(tmp_path / "chest_xray/train/NORMAL/scan.jpeg", 999)
    assert "scan.jpeg gives no patient" in refusal(tmp_path, DATA)


@pytest.mark.parametrize(("first", "file"), [("nih", "Data_Entry"), ("chexpert", "train.csv"), ("kermany", "NORMAL/")])
def test_a_missing_hospital_says_what_goes_where(tmp_path, first, file):
    message = refusal(tmp_path, DATA | {"hospitals": [first, "nih" if first != "nih" else "kermany"]})
    assert file in message and str(tmp_path) in message
