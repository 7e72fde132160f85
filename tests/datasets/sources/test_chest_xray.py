"""Each fixture's images are noise, so an image's pixels tell which file, and so which patient, it came from."""

import shutil

import numpy as np
import pytest
from PIL import Image
from small_sets import PARTS, mix, prepared, refusal, write_image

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


def test_an_image_whose_patient_is_unknown_is_refused(patients, tmp_path):
    write_image(tmp_path / "chest_xray/train/NORMAL/scan.jpeg", 999)
    assert "scan.jpeg gives no patient" in refusal(tmp_path, DATA)


@pytest.mark.parametrize(("first", "file"), [("nih", "Data_Entry"), ("chexpert", "train.csv"), ("kermany", "NORMAL/")])
def test_a_missing_hospital_says_what_goes_where(tmp_path, first, file):
    message = refusal(tmp_path, DATA | {"hospitals": [first, "nih" if first != "nih" else "kermany"]})
    assert file in message and str(tmp_path) in message
