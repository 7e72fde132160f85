"""A `timm:` or `hf:` encoder, of images or of texts."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from shortcut_bench.core.data import PreparedData
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.texts import packed, unpacked
from shortcut_bench.nets.encoders import ImageShape
from shortcut_bench.nets.hub_files import check_files, files_in, find_folder, pinned, refusing
from shortcut_bench.nets.hub_images import processors_feed
from shortcut_bench.nets.hub_texts import TextEncoder, Tokeniser, read_pipeline, tokeniser
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.nets.settings import MOST_TOKENS, ModelSettings
from shortcut_bench.nets.weights import file_digest
from shortcut_bench.store.cache.arrays import Writer, cached

_FEWEST_TOKENS = 8
_TEXT_CURE = "Set model.encoder to a text model with its tokenizer, such as hf:sentence-transformers/all-MiniLM-L6-v2."


class FromHub(EncoderKind):
    is_pretrained = True

    @property
    def _library(self) -> str:
        return self.model.encoder.partition(":")[0]

    def resolved(self, image_size: int | None) -> ModelSettings:
        model = replace(self._fetch(), contents=self.contents())
        # A frozen one is built before any run starts, and not at all once its features are cached.
        if not model.frozen and image_size:
            self.build((1, image_size, image_size))
        return model

    def _fetch(self) -> ModelSettings:
        if self.model.weights not in ("", "imagenet"):
            raise InputError(
                f"model.weights is set, but {self.name} brings its own.\n"
                f"""Use --set 'model.weights=""', or name a folder that holds yours: {self._library}:./FOLDER."""
            )
        check_files(self._folder(download=True))
        return replace(self.model, weights="")

    def _folder(self, download: bool = False) -> Path:
        return find_folder(self.model.encoder, download=download)

    def contents(self, *, download: bool = False) -> str:
        folder = self._folder(download)
        files = digest([file_digest(file) for file in files_in(folder)])
        return digest(processors_feed(folder)) + files if self._library == "hf" else files

    def architecture(self) -> list[Any]:
        """Its files hold that too."""
        return []

    def as_saved(self) -> ModelSettings:
        return replace(self.model, encoder=pinned(self.model.encoder))

    def found_again(self, saved: Path, moved_to: Path | None, trained: str | None) -> ModelSettings:
        """Even a fine-tuned one needs the library's files, for its architecture."""
        encoder = f"{self._library}:{moved_to}" if moved_to else self.model.encoder
        return self._fetched(replace(self.model, encoder=encoder), saved)

    def _has_weights_of(self, contents: str) -> bool:
        """It must find the same image processor or tokenizer too."""
        return contents.endswith(self.model.contents)


class ForTexts(FromHub):
    def resolved(self, image_size: int | None) -> ModelSettings:
        if self._library != "hf" or self.model.trained:
            raise InputError(f"this data has texts, and {self.model.trained or self.name} is for images.\n{_TEXT_CURE}")
        model = replace(self._fetch(), contents=self.contents())
        tokenise = ForTexts(model).tokeniser()
        if not _FEWEST_TOKENS <= tokenise.max_tokens <= tokenise.limit:
            raise InputError(
                f"model.max_tokens cannot be {tokenise.max_tokens}.\n"
                f"For {self.name}, set it to between {_FEWEST_TOKENS} and {tokenise.limit}."
            )
        model = replace(model, max_tokens=min(tokenise.max_tokens, MOST_TOKENS))
        if not model.frozen:
            ForTexts(model).trainable(())
        return model

    def contents(self, *, download: bool = False) -> str:
        folder = self._folder(download)
        vocabulary = [*folder.glob("tokenizer.json")] or sorted(folder.glob("vocab.*"))
        with self._refusing():
            reading = [read_pipeline(folder), *map(file_digest, vocabulary)]
        return digest(reading) + digest([file_digest(file) for file in files_in(folder)])

    def architecture(self) -> list[Any]:
        return [self.model.max_tokens]

    def tokeniser(self) -> Tokeniser:
        with self._refusing():
            return tokeniser(self._folder(), self.model.contents, self.model.max_tokens)

    def trainable(self, shape: ImageShape) -> tuple[nn.Module, int]:
        with self._refusing(), torch.no_grad():
            encoder = TextEncoder(self._folder(), self.tokeniser(), self.model.frozen).eval()
            n_features = encoder(torch.from_numpy(packed([["a text"]]))).shape[1]
        return encoder.train(), n_features

    def notes_on(self, data: PreparedData, cache: Path) -> list[str]:
        def count(writer: Writer) -> str:
            tokenise, cut, seen = self.tokeniser(), 0, np.zeros(0, np.int64)
            for examples in data.splits.values():
                ids, positions = np.unique(examples.image_ids, return_index=True)
                new, seen = positions[~np.isin(ids, seen)], np.union1d(seen, ids)
                for part in np.array_split(new, len(new) // 4096 + 1):
                    cut += tokenise.count_cut(unpacked(examples.images[part]), self.model.frozen)
            return tokenise.cut_note(cut, len(seen)) if cut else ""

        key = digest([data.info.fingerprint, self.model.contents, self.model.max_tokens, self.model.frozen])
        return list(filter(None, [cached(cache / "data" / f"cut-{key}", count)]))

    def _folder(self, download: bool = False) -> Path:
        # A cache that transformers filled has the weights, and not the files that say how to pool.
        return find_folder(self.model.encoder, download=download, wanted="modules.json")

    def _refusing(self) -> AbstractContextManager[None]:
        return refusing(f"{self.name} does not encode texts", _TEXT_CURE)
