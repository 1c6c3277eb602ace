"""Runs PyTorch's own operators beside a trace: for layouts, for errors, and for the values that check it."""

from __future__ import annotations

from typing import Callable, Sequence

import torch
from torch import Tensor
from torch._ops import OpOverload

from .inputs import FLOAT_TYPES
from .steps import Traced, memory_of

Options = dict[str, object]


def mapped(change: Callable[[object], object], value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [mapped(change, each) for each in value]
    return {key: mapped(change, each) for key, each in value.items()} if isinstance(value, dict) else change(value)


def call(op: OpOverload, change: Callable[[object], object], args: Sequence[object], options: Options) -> object:
    """PyTorch's own operator, on changed arguments."""
    with torch._C._DisableTorchDispatch():
        return op(
            *(mapped(change, arg) for arg in args), **{key: mapped(change, each) for key, each in options.items()}
        )


def tensors_in(result: object) -> list[Tensor]:
    return [each for each in (result if isinstance(result, (list, tuple)) else [result]) if isinstance(each, Tensor)]


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point or dtype.is_complex else dtype


def values_of(tensor: Tensor) -> Tensor:
    """What PyTorch has computed for a traced tensor."""
    memory = memory_of(tensor)
    with torch._C._DisableTorchDispatch():
        if memory.values is None:
            memory.values = torch.empty(memory.count, dtype=wide(tensor.dtype))
        whole = memory.values
        if tensor.is_complex():
            whole = torch.view_as_complex(whole[: memory.count // 2 * 2].view(-1, 2))
        return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def in_float64(value: object) -> object:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if isinstance(value, torch.dtype) and value in FLOAT_TYPES:
        return torch.float64
    if value is torch.complex64:
        return torch.complex128
    return values_of(value) if isinstance(value, Tensor) else value


def blank(value: object) -> object:
    return torch.zeros(value.shape, dtype=value.dtype) if isinstance(value, Tensor) else value


def on_meta(value: object) -> object:
    if not isinstance(value, Traced):
        return value
    whole = torch.empty(value.memory.count, dtype=value.dtype, device="meta")
    return whole.as_strided(value.shape, value.stride(), value.storage_offset())
