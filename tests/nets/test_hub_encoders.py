"""`timm:` and `hf:` encoders, against the libraries' own preprocessing."""

import dataclasses
import json

import numpy as np
import pytest
import torch
from grouped_tables import all_records, sets, write_grouped_table
from PIL import Image
from small_sweeps import lacking

import shortcut_bench as sb
from shortcut_bench.nets.hub_files import find_folder, pinned
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model

pytestmark = pytest.mark.slow

PIXELS = np.random.default_rng(0).integers(0, 256, (56, 56, 3), dtype=np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(2, 0, 1)[None] / 255


def features(name, images=IMAGES):
    model = resolve_model({"encoder": name, "frozen": True}, images.shape[-1])
    return kind_of(model).frozen(tuple(images.shape[1:]))(images)


@pytest.fixture
def online(monkeypatch):
    monkeypatch.delenv("SHORTCUT_BENCH_OFFLINE")

    def fetch(name):
        try:
            return find_folder(name, download=True)
        except sb.InputError:
            lacking("Hugging Face cannot be reached")

    return fetch


@pytest.mark.network
def test_timms_resnet50_gives_timms_own_features(online):
    import timm
    from torchvision.transforms.functional import normalize

    folder = online("timm:resnet50.a1_in1k")
    network = timm.create_model(
        "resnet50", num_classes=0, pretrained=True, pretrained_cfg_overlay={"file": folder / "model.safetensors"}
    ).eval()
    expected = network(normalize(IMAGES, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    assert expected.shape == (1, 2048) and torch.allclose(features("timm:resnet50.a1_in1k"), expected, atol=1e-5)
    assert find_folder(pinned("timm:resnet50"), download=False) == folder


@pytest.mark.network
def test_dinov2_gives_the_class_token_that_transformers_does(online):
    import transformers

    folder = online("hf:facebook/dinov2-small")
    processor = transformers.AutoImageProcessor.from_pretrained(folder, do_resize=False, do_center_crop=False)
    network = transformers.AutoModel.from_pretrained(folder, use_kernels=False)
    expected = network(**processor(Image.fromarray(PIXELS), return_tensors="pt")).last_hidden_state[:, 0]
    assert expected.shape == (1, 384) and torch.allclose(features("hf:facebook/dinov2-small"), expected, atol=1e-4)


@pytest.mark.parametrize("shards", ["model-{}.safetensors", "pytorch_model-{}.bin"])
def test_an_interrupted_download_is_finished_by_the_next_call(shards, tmp_path, monkeypatch):
    names = ["config.json", shards.format(1), shards.format(2), "preprocessor_config.json"]
    interruptions = [shards.format(2)]

    def fetch(repository, name, revision, local_files_only=False):
        if name in interruptions or (local_files_only and not (tmp_path / name).exists()):
            interruptions[:] = interruptions if local_files_only else []
            raise ConnectionError
        (tmp_path / name).touch()
        return tmp_path / name

    monkeypatch.delenv("SHORTCUT_BENCH_OFFLINE")
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: names)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    with pytest.raises(sb.InputError, match="ConnectionError"):
        find_folder("hf:some/model", download=True)
    folder = find_folder("hf:some/model", download=True)
    assert all((folder / name).exists() for name in names)


@pytest.fixture
def vit(tmp_path):
    """A classifier's files, which lack the pooling layer, for 16 pixels and with a normalisation of its own."""
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    network = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=16, patch_size=8, **sizes))
    network.save_pretrained(tmp_path / "vit")
    (tmp_path / "vit/preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [2] * 3}))
    return network.eval()


def test_a_vit_in_a_folder_takes_grey_images_of_another_size_and_uses_no_random_layer(vit, tmp_path):
    expected = vit.vit(torch.full((1, 3, 16, 16), (0.9 - 0.5) / 2)).last_hidden_state[:, 0]
    assert torch.allclose(features(f"hf:{tmp_path}/vit", torch.full((1, 1, 40, 40), 0.9)), expected, atol=1e-5)


def test_a_folder_without_its_image_processor_says_so(vit, tmp_path):
    (tmp_path / "vit/preprocessor_config.json").unlink()
    with pytest.raises(sb.InputError, match="save its image processor"):
        features(f"hf:{tmp_path}/vit")


def fed(model, images):
    encoder, seen = kind_of(model).frozen(tuple(images.shape[1:])), []
    encoder.network.register_forward_pre_hook(lambda *given: seen.append(given[2]["pixel_values"]), with_kwargs=True)
    encoder(images)
    return seen[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MobileViT", {"do_center_crop": False}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "include_top": True}),
        ("ViT", {"do_rescale": False}),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_the_network_gets_what_the_librarys_processor_gives(vit, tmp_path, name, options, nested):
    import transformers

    folder, size = tmp_path / "vit", {"do_resize": False}
    processor = getattr(transformers, f"{name}ImageProcessor")(**options, **size)
    processor.save_pretrained(folder)
    if nested:
        (folder / "preprocessor_config.json").unlink()
        (folder / "processor_config.json").write_text(f'{{"image_processor": {processor.to_json_string()}}}')
    expected = processor(Image.fromarray(PIXELS[:16, :16]), return_tensors="pt").pixel_values
    model = resolve_model({"encoder": f"hf:{folder}", "frozen": True}, 16)
    assert torch.allclose(fed(model, IMAGES[..., :16, :16]), expected.float(), rtol=1e-4, atol=1e-3)


def test_a_model_that_format_1_fed_wrongly_keeps_its_input(vit, tmp_path):
    table, file = {"encoder": f"hf:{tmp_path}/vit", "frozen": True}, tmp_path / "vit/preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"rescale_factor": 1}))
    model, white = resolve_model(table, 16), torch.ones(1, 3, 16, 16)
    saved_earlier = dataclasses.replace(model, contents=model.contents[-16:])
    assert [fed(each, white).mean().item() for each in (model, saved_earlier)] == pytest.approx([127.25, 0.25])


def test_a_processor_that_does_more_than_scale_colours_is_refused(vit, tmp_path):
    import transformers

    transformers.Siglip2ImageProcessor().save_pretrained(tmp_path / "vit")
    with pytest.raises(sb.InputError, match="does more than"):
        features(f"hf:{tmp_path}/vit")


def test_the_image_half_of_a_fine_tuned_siglip_needs_no_text_half(tmp_path):
    import transformers

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    text, vision = (
        sizes | {"vocab_size": 9, "bos_token_id": 1, "eos_token_id": 2},
        sizes | {"image_size": 56, "patch_size": 28},
    )
    network = transformers.SiglipForImageClassification(
        transformers.SiglipConfig(text_config=text, vision_config=vision)
    )
    network.save_pretrained(tmp_path)
    transformers.SiglipImageProcessor().save_pretrained(tmp_path)
    expected = network.eval().vision_model(2 * IMAGES - 1).pooler_output
    assert torch.allclose(features(f"hf:{tmp_path}"), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_file_that_is_cut_short_is_named_before_anything_runs(vit, tmp_path, name):
    (tmp_path / "vit" / name).write_bytes((tmp_path / "vit" / name).read_bytes()[:-9])
    with pytest.raises(sb.InputError, match=f"{name} is cut short"):
        resolve_model({"encoder": f"hf:{tmp_path}/vit", "frozen": True}, 16)


def test_a_librarys_encoder_is_fine_tuned_and_loaded_and_its_folder_enters_no_id(vit, sweep):
    words = ["--methods", "naive_class", *sets("training.steps=3")]
    assert write_grouped_table(sweep).run(*words, *sets(f"model.encoder=hf:{sweep.folder}/vit")) == 0
    (sweep.folder / "vit").rename(sweep.folder / "moved")
    assert sweep.run(*words, *sets(f"model.encoder=hf:{sweep.folder}/moved")) == 0
    (record,) = all_records(sweep)
    assert record.config["model"]["encoder"] == "hf:vit"
    assert str(sweep.folder) not in (sweep.store.folder / "table.md").read_text()
    model = sb.load_model(sweep.store.folder, "naive_class", encoder=sweep.folder / "moved")
    images = torch.stack(
        [image for image, _ in sb.load_splits(sweep.suite, cache=sweep.results / ".cache")["test_test"]]
    )
    assert model(images).detach().numpy() == pytest.approx(
        sweep.store.read_predictions(record)["test_test"].scores, abs=1e-4
    )


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"encoder": "hf:"}, "Write it like"),
        ({"encoder": "hf:/no/such/folder"}, "does not hold config.json"),
        ({"encoder": "hf:nobody/nothing"}, "cannot get the encoder"),
        ({"encoder": "timm:resnet5O"}, "Did you mean"),
        ({"encoder": "timm:resnet50.a1_in1k", "weights": "a/b"}, "brings its own"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(table, cause):
    with pytest.raises(sb.InputError, match=cause):
        resolve_model(table, 32)
