"""What `auto` means on a GPU: CUDA graphs, bf16 and sharing, once that GPU has passed its check."""

import re
from dataclasses import dataclass

from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.pixels import are_features
from shortcut_bench.training.recipes import Recipe


@dataclass(frozen=True)
class FastPath:
    doubt: str = ""
    """Why `auto` means the plain way. Empty if the GPU has passed its check."""
    mishap: str = ""
    """What went wrong with this run's first try. It overrules even `cuda_graphs = true`."""

    @property
    def trusts_bf16(self) -> bool:
        """A second try keeps its precision, and so its checkpoint, unless an operation refused bf16."""
        return not self.doubt and not re.search(r"(?i)bf16|bfloat16|NOT_SUPPORTED", self.mishap)


UNCHECKED = FastPath(doubt="this GPU has not been checked")


def why_eager(recipe: Recipe, capturable: bool, fast_path: FastPath) -> str:
    """Empty if the stage may be captured."""
    if not capturable:
        return "the method does not set `capturable = True`"
    if recipe.split.images.device != recipe.split.labels.device:
        return "the images do not fit on the GPU"
    if recipe.model.max_tokens and not recipe.model.frozen:
        return "texts are tokenised in each step"
    if fast_path.mishap:
        return f"the first try failed: {fast_path.mishap}"
    if recipe.training.cuda_graphs is True:
        return ""
    if not (are_features(recipe.split.images.shape[1:]) or kind_of(recipe.model).is_ours):
        return "a user's or a library's encoder is captured only with training.cuda_graphs = true"
    return fast_path.doubt
