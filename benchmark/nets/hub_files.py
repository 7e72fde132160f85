"""The files of a `timm:` or `hf:` encoder, in a folder of the user's or in Hugging Face's cache."""

import fnmatch
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.machine import is_offline
from shortcut_bench.nets.settings import encoder_folder
from shortcut_bench.nets.weights import from_hub, read_checkpoint

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
"""In order of preference. Many repositories hold both."""


def find_folder(encoder: str, *, download: bool, wanted: str = "") -> Path:
    """Until the cache has the file `wanted`, or knows that there is none, we ask the hub for what is missing."""
    if folder := encoder_folder(encoder):
        if not files_in(Path(folder)):
            raise InputError(
                f"model.encoder: {folder} does not hold config.json and model.safetensors.\n"
                "Give the folder that the model was downloaded or saved to."
            )
        return Path(folder)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, revision = _repository(encoder)
    is_unknown = wanted and try_to_load_from_cache(repository, wanted, revision=revision) is None
    if is_unknown and download and not is_offline():
        with suppress(Exception):
            _snapshot(repository, revision, cached_only=False)
            hf_hub_download(repository, wanted, revision=revision)  # If it is absent, the cache now notes that.
    return from_hub(
        partial(_snapshot, repository, revision),
        download,
        f"the encoder {encoder}",
        f"Check its name. Without a network, download https://huggingface.co/{repository} elsewhere "
        f"and give it as --set model.encoder={encoder.partition(':')[0]}:./FOLDER.",
    )


def files_in(folder: Path) -> list[Path]:
    """Those that decide what the encoder computes. There are none unless the folder holds a whole model."""
    weights = next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), [])
    configs = [path for name in ("config.json", "preprocessor_config.json") if (path := folder / name).is_file()]
    return [*configs, *weights] if weights and folder / "config.json" in configs else []


def check_files(folder: Path) -> None:
    """Before any run starts, and naming the file: the libraries' own errors name none."""
    for path in files_in(folder):
        if path.suffix != ".json":
            read_checkpoint(path, "meta")
            continue
        try:
            json.loads(path.read_bytes())
        except ValueError:
            raise InputError(f"{path} is cut short or damaged.\nCopy or download it again.") from None


def pinned(encoder: str) -> str:
    """A name that goes on meaning today's files when the repository changes."""
    if encoder_folder(encoder):
        return encoder
    return f"{encoder.partition('@')[0]}@{find_folder(encoder, download=False).name}"


@contextmanager
def refusing(problem: str, cure: str) -> Iterator[None]:
    """The libraries raise many types for files that are not theirs, or a model of another kind."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{problem} ({type(error).__name__}: {' '.join(str(error).split())[:300]}).\n{cure}") from None


def load_transformer(folder: Path, part: str = "") -> tuple[Any, bool]:
    """The network, or its `part` if it has one, and whether the files hold its pooling layer."""
    import transformers

    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # It would list the tensors of the parts that we do not use.
    try:
        network, loading = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, use_kernels=False, trust_remote_code=False, output_loading_info=True
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    missing = [name for name in loading["missing_keys"] if name.startswith(part) or not hasattr(network, part)]
    if untrained := [name for name in missing if "pooler" not in name and "mask_token" not in name]:
        raise ValueError(f"its files lack {len(untrained)} tensors, such as {min(untrained)}")
    return getattr(network, part, network), not any("pooler" in name for name in missing)


def _snapshot(repository: str, revision: str | None, cached_only: bool) -> Path:
    """File by file, as timm and transformers do: a mirror may serve a branch's files and yet not list its commit."""
    from huggingface_hub import hf_hub_download, list_repo_files

    names = [] if cached_only else list_repo_files(repository, revision=revision)
    weights = next(filter(None, (fnmatch.filter(names, pattern) for pattern in _WEIGHTS)), [])
    others = [name for name in names if name.endswith(".json") or name in ("vocab.txt", "merges.txt")]
    # modules.json comes after the files that it names.
    for name in sorted({*weights, *others} - {"config.json"}, key=lambda name: (name == "modules.json", name)):
        hf_hub_download(repository, name, revision=revision)
    # config.json comes last, so that an interrupted download does not pass for a whole model.
    folder = Path(hf_hub_download(repository, "config.json", revision=revision, local_files_only=cached_only)).parent
    if not files_in(folder):
        raise InputError("it has no weights for torch")
    return folder


def _repository(encoder: str) -> tuple[str, str | None]:
    found = re.fullmatch(r"(timm|hf):([\w.-]+(?:/[\w.-]+)?)(?:@([\w.-]+))?", encoder)
    if not found:
        raise InputError(
            f"model.encoder cannot be {encoder!r}.\n"
            "Write it like timm:resnet50.a1_in1k, hf:facebook/dinov2-small, or hf:./folder for a copy on disk."
        )
    library, name, revision = found.groups()
    if library == "hf" or "/" in name:
        return name, revision
    if "." not in name:
        import timm

        if not (config := timm.get_pretrained_cfg(name)) or not config.hf_hub_id:
            problem = unknown_name("timm model", name, timm.list_models(pretrained=True))
            raise InputError(
                f"{str(problem).rpartition('Choose from')[0]}See https://huggingface.co/timm for the names."
            )
        return str(config.hf_hub_id), revision
    return f"timm/{name}", revision
