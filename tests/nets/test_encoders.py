import os
from dataclasses import replace

import pytest
import safetensors.torch
import torch
import torchvision
from toys import NETS

from shortcut_bench import InputError, Networks
from shortcut_bench.nets.encoders import ENCODERS
from shortcut_bench.nets.kinds.choosing import resolve_model
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.weights import find_weights


@pytest.mark.parametrize(
    ("encoder", "n_features"),
    [("conv2", 64 * 8 * 8), ("conv4", 256 * 2 * 2), ("resnet18", 512), ("resnet50", 2048), ("densenet121", 1024)],
)
def test_every_encoder_takes_grey_images(encoder, n_features):
    vae = Networks(ModelSettings(encoder), (1, 32, 32), 2).vae(4).eval()
    assert vae.to_posterior.in_features == n_features
    assert vae.decode(vae.encode(torch.rand(2, 1, 32, 32)).mean).shape == (2, 1, 32, 32)


def test_the_decoder_matches_an_image_that_is_no_power_of_two():
    assert replace(NETS, image_shape=(3, 27, 14)).vae(4).decode(torch.zeros(2, 4)).shape == (2, 3, 27, 14)


def features_by_torchvision(state, grey):
    reference = torchvision.models.resnet18().eval()
    reference.load_state_dict(state)
    reference.fc = torch.nn.Identity()
    normalise = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    return reference(
        torchvision.transforms.functional.normalize(grey.repeat(1, 3, 1, 1), normalise.mean, normalise.std)
    )


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
@pytest.mark.slow
def test_weights_load_from_a_file_with_imagenets_normalisation(tmp_path, save):
    state, grey = torchvision.models.resnet18().state_dict(), torch.rand(2, 1, 32, 32)
    for name in ("one.bin", "other.bin") if save is torch.save else ("one.safetensors",):
        save(state, tmp_path / name)
    model = resolve_model({"encoder": "resnet18", "weights": str(tmp_path / name)}, 32)
    encoder = ENCODERS.get("resnet18")((1, 32, 32), model).eval()
    torch.testing.assert_close(encoder(grey), features_by_torchvision(state, grey))
    assert str(tmp_path) not in str(model.identity()) and model.contents


@pytest.mark.network
def test_timms_resnet18_loads_by_name(monkeypatch):
    monkeypatch.delenv("SHORTCUT_BENCH_OFFLINE")
    try:
        model = resolve_model({"encoder": "resnet18", "weights": "imagenet"}, 64)
    except InputError:
        if os.environ.get("SHORTCUT_BENCH_REQUIRE_TOOLS") == "1":
            raise
        pytest.skip("Hugging Face cannot be reached")
    state, grey = safetensors.torch.load_file(find_weights(model, download=False)), torch.rand(2, 1, 64, 64)
    encoder = ENCODERS.get("resnet18")((1, 64, 64), model).eval()
    torch.testing.assert_close(encoder(grey), features_by_torchvision(state, grey))


@pytest.mark.slow
def test_weights_that_cannot_be_had_stop_the_plan(tmp_path):
    (tmp_path / "page.pth").write_text("<html>quota exceeded</html>")
    torch.save(torchvision.models.resnet34().state_dict(), tmp_path / "deeper.pth")
    for weights, complaint in [
        ("nobody/nothing", "cannot get the pretrained weights"),
        (tmp_path / "absent.pth", "there is no file"),
        (tmp_path / "page.pth", "not a file of weights"),
        (tmp_path / "deeper.pth", "does not fit resnet18"),
    ]:
        with pytest.raises(InputError, match=complaint):
            resolve_model({"encoder": "resnet18", "weights": str(weights)}, 32)
    with pytest.raises(InputError, match="no pretrained form"):
        resolve_model({"weights": "imagenet"}, 32)
