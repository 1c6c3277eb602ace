"""Faults that are planted by rule, in each sum that a function makes and in each of its outputs."""

from __future__ import annotations

from typing import Callable, Sequence

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# For each place along a sum, and its length: how often a wrong kernel counts that term.
COUNTS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "last_lost": lambda place, length: (place < length - 1) | (length == 1),
    "37_lost": lambda place, _: place != 37,
    "1029_lost": lambda place, _: place != 1029,
    "128_doubled": lambda place, _: 1 + (place == 128),
    "tail_lost": lambda place, length: place < max(length - length % 64, 64),
}
SUM_FAULTS = [*COUNTS, "3_percent"]
OUTPUT_FAULTS: dict[str, Callable[[Tensor], Tensor]] = {
    "3_percent_high": lambda y: y * 1.03,
    "3_percent_low": lambda y: y * 0.97,
    "last_element_zero": lambda y: torch.cat([y.flatten()[:-1], y.new_zeros(1)]).view(y.shape),
}
SPELT_OUT = get_decompositions([aten.native_layer_norm, aten._log_softmax, aten.addmm, aten.mv, aten.dot])
SUMS = (aten.sum, aten.mean, aten.mm, aten.bmm, aten._softmax, aten._safe_softmax, aten.var_mean)


class Planter(TorchDispatchMode):
    """Makes one fault in the sum with this number, and notes the length of every sum."""

    def __init__(self, target: int = -1, fault: str = "") -> None:
        super().__init__()
        self.target, self.fault = target, fault
        self.lengths: list[int] = []

    def __torch_dispatch__(
        self, op: OpOverload, _: object, args: Sequence[object] = (), options: dict[str, object] | None = None
    ) -> object:
        options = options or {}
        if op in SPELT_OUT:
            with self:
                return SPELT_OUT[op](*args, **options)
        x, *rest = args or [None]
        if op.overloadpacket not in SUMS or not (isinstance(x, Tensor) and x.is_floating_point()):
            return op(*args, **options)
        (axis,) = [-1] if isinstance(rest[0], Tensor) else torch.tensor(rest[0]).reshape(-1).tolist()
        self.lengths.append(x.shape[axis])
        if len(self.lengths) - 1 != self.target:
            return op(*args, **options)
        is_softmax = "softmax" in op.name()
        if self.fault == "3_percent":
            counts = x.new_full([], 1.03)
            if is_softmax:
                return op(x * counts, *rest, **options)
        else:
            counts = COUNTS[self.fault](torch.arange(x.shape[axis], device=x.device), x.shape[axis])
            counts = counts.to(x.dtype).view(-1, *[1] * (~axis % x.ndim))
        if is_softmax:
            # The term is lost from the total. The product that follows has faults of its own.
            weights = op(*args, **options)
            return weights / (weights * counts).sum(axis, True)
        if op.overloadpacket is aten.var_mean:
            mean = x.mean(axis, True)
            return ((x - mean).square() * counts).mean(axis, True), mean
        return op(x * counts, *rest, **options)
