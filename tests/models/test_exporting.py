import io
import json
from collections import OrderedDict

import pytest
import torch
from small_sweeps import lacking
from torch import nn

import shortcut_bench as sb
from shortcut_bench.cli import main
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.models.exporting import exported
from shortcut_bench.nets.classifier import NearestNeighbours
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.placement import place
from shortcut_bench.nets.sentences import SentenceHead
from shortcut_bench.nets.settings import ModelSettings

pytestmark = pytest.mark.slow

READING = {"channels": 3, "height": 8, "width": 8, "crop": 0.875, "interpolation": "bilinear"}


def check_export(predictor, shape=(3, 8, 8)):
    images, extra = torch.rand(5, *shape), {"model.json": ""}
    expected = place(predictor, torch.device("cpu")).eval()(images)
    content = exported(predictor, shape, ["a", "b"], READING)
    program = torch.export.load(io.BytesIO(content), extra_files=extra)
    module = program.module()
    assert all(torch.allclose(module(images[:size]), expected[:size], atol=1e-4) for size in (1, 5))
    homes = {node.target.__module__ for node in program.graph.nodes if callable(node.target)}
    assert homes <= {"torch._ops.aten", "_operator", "torch.ops.higher_order"}
    assert b"shortcut_bench/" not in content and __file__.encode() not in content
    return json.loads(extra["model.json"])


def test_every_kind_of_built_in_predictor_is_exported_for_any_batch():
    nets = Networks(ModelSettings(channels=(2,), head_width=3), (3, 8, 8), 2)
    methods = [METHODS.get(name)() for name in METHODS.built_in] + [METHODS.get("chroma_z2")(head="neighbours")]
    kinds = {}
    for method in methods:
        predictor = method.blank(nets)
        if isinstance(getattr(predictor, "head", None), NearestNeighbours):
            predictor.head = NearestNeighbours(3, torch.randn(9, 48), torch.rand(9, nets.n_classes))
        if isinstance(predictor, SentenceHead):
            predictor = nn.Sequential(nn.Flatten(), SentenceHead(torch.randn(2, 4), torch.randn(4, 192)))
        kinds[frozenset(type(part) for part in predictor.modules() if "shortcut_bench" in type(part).__module__)] = (
            predictor
        )
    assert len(kinds) >= 5
    for predictor in kinds.values():
        for parameter in predictor.parameters():
            nn.init.normal_(parameter, std=0.2)
        about = check_export(predictor)
    assert about["classes"] == ["a", "b"] and about["preprocessing"] == READING and "0.875" in about["input"]


def test_a_users_model_that_takes_the_length_of_its_batch_is_exported(tmp_path, own_registries):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Sequential):\n"
        "    def forward(self, x):\n"
        "        return self[1](self[0](x).view(len(x), -1)).squeeze(1)\n"
        "def load():\n"
        "    return Net(nn.Conv2d(3, 2, 3), nn.Linear(72, 1))\n"
    )
    encoder = kind_of(resolve_model({"trained": f"{tmp_path}/mine.py:load"}, 8)).frozen((3, 8, 8))
    assert check_export(encoder)["image_shape"] == [3, 8, 8]


def test_a_model_whose_program_would_answer_otherwise_is_refused():
    with pytest.raises(sb.InputError, match="not the model's"):
        exported(type("Noise", (nn.Module,), {"forward": lambda _, x: torch.rand_like(x)})(), (3,), ["a"], READING)


@pytest.mark.network
@pytest.mark.parametrize("name", ["timm:resnet18.a1_in1k", "hf:facebook/dinov2-small"])
def test_a_frozen_encoder_is_exported_with_its_head(name, monkeypatch):
    monkeypatch.delenv("SHORTCUT_BENCH_OFFLINE")
    try:
        encoder = kind_of(resolve_model({"encoder": name, "frozen": True}, 32)).frozen((1, 32, 32))
    except sb.InputError:
        lacking("Hugging Face cannot be reached")
    for blocks in [part for part in encoder.modules() if isinstance(part, nn.ModuleList)]:
        del blocks[1:]  # A transformer's blocks are alike, and each takes a second to trace.
    head = nn.Linear(encoder(torch.zeros(1, 1, 32, 32)).shape[1], 2)
    assert check_export(nn.Sequential(OrderedDict(encoder=encoder, predictor=head)), (1, 32, 32))


def test_predict_refuses_a_folder_without_images_before_it_loads_anything(tmp_path, capsys):
    assert main(["predict", "--method", "dfr", str(tmp_path)]) == 2
    assert "there is no image under" in capsys.readouterr().err
