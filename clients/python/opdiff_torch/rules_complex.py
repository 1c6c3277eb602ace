"""What a rotary embedding does with complex numbers. Their memory holds pairs of reals, as in PyTorch."""

from __future__ import annotations

from typing import Callable, Sequence

import torch
from torch import Tensor

from .steps import Term, Untraceable

AS_PAIRS = "of complex numbers, a formula has views, indexing, polar, conj and products: write it with pairs of reals"


def joined(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def multiply(a: Term, b: Term) -> Tensor:
    if not (isinstance(a, Tensor) and a.is_complex()):
        a, b = b, a
    if not isinstance(a, Tensor) or isinstance(b, complex):
        raise Untraceable(AS_PAIRS)
    if isinstance(b, Tensor) and b.is_complex():
        return joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
    return joined(a.real * b, a.imag * b)


def copy(x: Tensor, dtype: torch.dtype | None = None, **_: object) -> Tensor:
    if dtype not in (None, torch.complex64, torch.complex128):
        raise Untraceable(AS_PAIRS)
    parts = (dtype or x.dtype).to_real()
    return joined(x.real.to(parts), x.imag.to(parts))


def take(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return joined(torch.ops.aten.index(x.real, indices), torch.ops.aten.index(x.imag, indices))


COMPLEX_RULES: dict[str, Callable[..., Tensor]] = {
    "complex": joined,
    "polar": lambda size, angle: joined(size * angle.cos(), size * angle.sin()),
    "_conj": lambda x: joined(x.real, -x.imag),
    "mul": multiply,
    "clone": copy,
    "_to_copy": copy,
    "index": take,
}


def lower_complex(name: str, args: Sequence[object], options: dict[str, object]) -> Tensor:
    if name not in COMPLEX_RULES or "out" in options:
        raise Untraceable(AS_PAIRS)
    return COMPLEX_RULES[name](*args, **options)
