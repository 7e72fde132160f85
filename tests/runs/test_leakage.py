import torch
from torch import nn

from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.runs.leakage import probe_codes


class KnownCode(nn.Module):
    """z1 is the toy data's corner. z2 is its class's row, and the corner again at a tiny scale."""

    def codes(self, images):
        corner = images[:, 0, -1, -1:]
        return {"z1": corner, "z2": torch.cat([images[:, 0, 0, :4], 1e-4 * corner], dim=1)}


def test_probes_find_what_each_code_holds_and_only_the_linear_one_finds_a_tiny_leak():
    probes = probe_codes(KnownCode(), toy_data(2, 3, n=600), torch.device("cpu"))
    read = {(each.code, each.target, each.probe) for each in probes if each.balanced_accuracy > 0.95}
    assert read == {
        ("z1", "shortcut", "linear"),
        ("z1", "shortcut", "nearest_neighbours"),
        ("z2", "label", "linear"),
        ("z2", "label", "nearest_neighbours"),
        ("z2", "shortcut", "linear"),
    }
    assert sum(abs(each.balanced_accuracy - each.chance) < 0.08 for each in probes) == 3
