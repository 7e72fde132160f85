"""Tensors on disk, as safetensors: reading them never unpickles anything."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

_NOTES, _CHECKSUM = "__notes__", "__checksum__"


def encode_tensors(tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> bytes:
    # Copies, since safetensors refuses tensors that share memory.
    flat = {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}
    flat[_NOTES] = _from_bytes(json.dumps(notes).encode())
    return safetensors.torch.save(flat | {_CHECKSUM: _checksum(flat)})


def decode_tensors(content: bytes) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Raises ValueError if the content is damaged."""
    try:
        tensors = safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    saved = tensors.pop(_CHECKSUM, None)
    if saved is None or not torch.equal(saved, _checksum(tensors)):
        raise ValueError("its checksum is wrong")
    return tensors, json.loads(tensors.pop(_NOTES).numpy().tobytes())


def load_state(module: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Like `load_state_dict`, but buffers take the saved shapes: a bank of neighbours is as long as the data was."""
    for name, buffer in module.named_buffers():
        if name in state and buffer.shape != state[name].shape:
            buffer.resize_(state[name].shape)
    module.load_state_dict(state)


def _checksum(tensors: Mapping[str, Tensor]) -> Tensor:
    state = hashlib.sha256()
    for name in sorted(tensors):
        state.update(f"{name}{tensors[name].dtype}{list(tensors[name].shape)}".encode())
        if tensors[name].numel():
            state.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return _from_bytes(state.digest())


def _from_bytes(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
