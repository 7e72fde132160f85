"""Any text encoder of transformers, pooled as its sentence-transformers files say."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.texts import MOST_BYTES, unpacked
from shortcut_bench.nets.hub_files import load_transformer

_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda tokens, mask: (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
    "cls": lambda tokens, mask: tokens[:, 0],
    "max": lambda tokens, mask: tokens.masked_fill(mask[..., None] == 0, -torch.inf).amax(1),
    "lasttoken": lambda tokens, mask: tokens[range(len(tokens)), mask.sum(1) - 1],
}
_TOKENS_AT_ONCE = {"cpu": 512, "cuda": 32768, "mps": 8192}
"""On a CPU, fewer leave less padding, and their activations stay in its cache."""


class Pipeline(NamedTuple):
    """What sentence-transformers does around the network."""

    pooling: str
    normalises: bool
    lowers: bool
    max_tokens: int | None


def read_pipeline(folder: Path) -> Pipeline:
    """Without those files, it takes the mean over the tokens. Raises ValueError for what we would not repeat."""

    def stated(name: str) -> Any:
        return json.loads((folder / name).read_bytes()) if (folder / name).is_file() else {}

    modules = {module["type"].rpartition(".")[2]: module["path"] for module in stated("modules.json")}
    pooling = json.loads((folder / modules["Pooling"] / "config.json").read_bytes()) if modules else {}
    flags = [key.removeprefix("pooling_mode_") for key, on in pooling.items() if "pooling_mode_" in key and on]
    mode = str(pooling.get("pooling_mode") or "+".join(flags) or "mean").removesuffix("_token").removesuffix("_tokens")
    if others := {*modules, mode} - {"Transformer", "Pooling", "Normalize", *_POOLINGS}:
        raise ValueError(f"it ends in {min(others)}, which we do not repeat")
    if stated("config_sentence_transformers.json").get("default_prompt_name"):
        raise ValueError("it puts a prompt before each text, which we do not")
    own = stated("sentence_bert_config.json")
    return Pipeline(mode, "Normalize" in modules, bool(own.get("do_lower_case")), own.get("max_seq_length"))


class Tokeniser:
    """It cuts each example to `max_tokens`. Unlike transformers' wrapper, several threads may use it at once."""

    def __init__(self, folder: Path, max_tokens: int) -> None:
        from transformers import AutoConfig, AutoTokenizer

        own = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if len(own) <= len(own.all_special_ids):
            raise ValueError("its tokenizer has no vocabulary")
        config, self.pipeline = AutoConfig.from_pretrained(folder, trust_remote_code=False), read_pipeline(folder)
        self.limit = min(own.model_max_length, getattr(config, "max_position_embeddings", MOST_BYTES))
        self.max_tokens = max_tokens or min(self.pipeline.max_tokens or self.limit, self.limit)
        self.backend: Any = own.backend_tokenizer
        self.pad_id = own.pad_token_id or 0
        self.has_types = "token_type_ids" in own.model_input_names
        self.backend.no_padding()
        self.backend.enable_truncation(self.max_tokens)

    def __call__(self, example: Sequence[str]) -> Any:
        return self.backend.encode(*(text.lower() if self.pipeline.lowers else text for text in example))

    def count_cut(self, examples: Iterable[Sequence[str]], each_alone: bool) -> int:
        def is_cut(texts: Sequence[str]) -> bool:
            # A letter of up to four bytes may have been lost at the limit.
            return max(len(text.encode(errors="replace")) for text in texts) > MOST_BYTES - 4 or self(texts).overflowing

        return sum(any(map(is_cut, zip(example) if each_alone else [example])) for example in examples)

    def cut_note(self, cut: int, total: int) -> str:
        return f"Texts that were cut to {self.max_tokens} tokens: {cut:,} of {total:,}."


@cache
def tokeniser(folder: Path, contents: str, max_tokens: int) -> Tokeniser:
    """Kept, since every stage builds an encoder. `contents` tells edited files apart."""
    return Tokeniser(folder, max_tokens)


class TextEncoder(nn.Module):
    """From a batch of packed texts to a vector each.

    Frozen, it gives sentence-transformers' vectors, and for a pair (u, v, |u - v|, u * v) as in InferSent. To be
    fine-tuned, it reads a pair as one sequence, and leaves out the normalisation, which would bound the logits.
    """

    def __init__(self, folder: Path, tokenise: Tokeniser, is_frozen: bool) -> None:
        super().__init__()
        self.network, _ = load_transformer(folder)
        self.network.pooler = None
        self.tokenise, self.is_frozen = tokenise, is_frozen

    def forward(self, texts: Tensor) -> Tensor:
        examples = unpacked(texts.to("cpu", torch.int8).numpy())
        if not self.is_frozen:
            return self._vectors(examples, texts.device)
        sides = [self._vectors(list(zip(side)), texts.device) for side in zip(*examples, strict=True)]
        first, *other = map(F.normalize, sides) if self.tokenise.pipeline.normalises else sides
        return torch.cat([first, other[0], (first - other[0]).abs(), first * other[0]], 1) if other else first

    def _vectors(self, examples: Sequence[Sequence[str]], device: torch.device) -> Tensor:
        """Examples of like length go through together, each group padded only to its longest."""
        encoded = list(map(self.tokenise, examples))
        order = sorted(range(len(encoded)), key=lambda at: -len(encoded[at]))
        vectors = [self._pooled(group, device) for group in _groups([encoded[at] for at in order], device)]
        return torch.cat(vectors)[torch.tensor(order).argsort()]

    def _pooled(self, encoded: list[Any], device: torch.device) -> Tensor:
        for each in encoded:
            each.pad(max(1, len(encoded[0])), pad_id=self.tokenise.pad_id)
        rows = np.array([(each.ids, each.attention_mask, each.type_ids) for each in encoded])
        ids, mask, types = torch.from_numpy(rows).to(device).unbind(1)
        more = {"token_type_ids": types} if self.tokenise.has_types else {}
        tokens = self.network(input_ids=ids, attention_mask=mask, **more).last_hidden_state
        return _POOLINGS[self.tokenise.pipeline.pooling](tokens.float(), mask)


def _groups(longest_first: list[Any], device: torch.device) -> Iterator[list[Any]]:
    start = 0
    while start < len(longest_first):
        size = max(1, _TOKENS_AT_ONCE[device.type] // max(1, len(longest_first[start])))
        yield longest_first[start : start + size]
        start += size
