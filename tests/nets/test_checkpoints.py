"""Weights as training scripts save them."""

import argparse
import fractions

import numpy as np
import pytest
import torch
from torch import nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.weights import read_weights

STATE = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1)).state_dict()
OTHER = {name: value + 1 for name, value in STATE.items()}


def under(prefix, state=STATE):
    return {prefix + name: value for name, value in state.items()}


def read(saved, folder):
    torch.save(saved, folder / "saved.pth")
    return read_weights(folder / "saved.pth", STATE)


@pytest.mark.parametrize(
    "saved",
    [
        STATE,
        under("module._orig_mod."),
        {name.replace(".", "._orig_mod."): value for name, value in STATE.items()},
        {"epoch": 3, "state_dict": under("model.backbone.") | {"loss.weight": torch.ones(2)}},
        {"model_state_dict": STATE, "optimizer": {"state": {0: {"step": torch.ones(())}}}, "loss": torch.ones(())},
        {"net": STATE, "args": argparse.Namespace(rate=0.1), "best": np.float64(0.9)},
        {"state_dict_ema": OTHER, "state_dict": STATE},
    ],
)
def test_the_network_is_found_however_it_was_wrapped(saved, tmp_path):
    found = read(saved, tmp_path)
    assert found.keys() == STATE.keys() and all(torch.equal(found[name], STATE[name]) for name in STATE)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (under("teacher.", OTHER) | under("student."), r"(?s)several networks.*'student\.'.*torch\.save"),
        ({"state_dict": STATE, "rate": fractions.Fraction(1, 2)}, r"(?s)fractions\.Fraction.*weights_only=False"),
        (nn.Linear(2, 2), r"(?s)Python objects.*saved\.state_dict\(\)"),
        ([1, 2], "no named tensors"),
    ],
)
def test_what_is_unsafe_or_ambiguous_is_refused_with_the_line_that_saves_it_again(saved, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(saved, tmp_path)


def test_a_program_and_a_file_that_is_cut_short_each_get_their_own_cause(tmp_path):
    torch.jit.trace(nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "program.pt")
    torch.save(STATE, tmp_path / "short.pt")
    (tmp_path / "short.pt").write_bytes((tmp_path / "short.pt").read_bytes()[:-50])
    torch.save(STATE, tmp_path / "new.pt", pickle_protocol=4)
    for name, cause in (("program.pt", "TorchScript"), ("new.pt", "weights_only=False"), ("short.pt", "cut short")):
        with pytest.raises(InputError, match=cause):
            read_weights(tmp_path / name, STATE)


def test_a_network_with_a_compiled_part_gets_its_own_names(tmp_path):
    own = under("inner._orig_mod.")
    torch.save(own, tmp_path / "saved.pth")
    assert read_weights(tmp_path / "saved.pth", own).keys() == own.keys()
