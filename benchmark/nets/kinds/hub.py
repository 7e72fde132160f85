"""A `timm:` or `hf:` encoder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import digest
from shortcut_bench.nets.hub_files import check_files, files_in, find_folder, pinned
from shortcut_bench.nets.hub_images import processors_feed
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.weights import file_digest


class FromHub(EncoderKind):
    is_pretrained = True

    @property
    def _library(self) -> str:
        return self.model.encoder.partition(":")[0]

    def resolved(self, image_size: int | None) -> ModelSettings:
        if self.model.weights not in ("", "imagenet"):
            raise InputError(
                f"model.weights is set, but {self.name} brings its own.\n"
                f"""Use --set 'model.weights=""', or name a folder that holds yours: {self._library}:./FOLDER."""
            )
        check_files(find_folder(self.model.encoder, download=True))
        model = replace(self.model, weights="", contents=self.contents())
        # A frozen one is built before any run starts, and not at all once its features are cached.
        if not model.frozen and image_size:
            self.build((1, image_size, image_size))
        return model

    def contents(self, *, download: bool = False) -> str:
        folder = find_folder(self.model.encoder, download=download)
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
        """It must find the same image processor too."""
        return contents.endswith(self.model.contents)
