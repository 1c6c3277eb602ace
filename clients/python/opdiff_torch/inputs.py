"""What `check` is told of a reference's inputs."""

from __future__ import annotations

import math
import re
from typing import Mapping, Sequence, Union

import torch

Axis = Union[str, int]
Sizes = Mapping[str, int]

FLOAT_TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
INTEGER_TYPES = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def terms_of(axis: Axis) -> list[list[Axis]]:
    """An axis as a sum of products: "past + 2*tokens" is [["past"], [2, "tokens"]]."""
    terms = [[factor.strip() for factor in term.split("*")] for term in str(axis).split("+")]
    if not all(re.fullmatch(r"[1-9]\d*|[A-Za-z_]\w*", factor, re.ASCII) for term in terms for factor in term):
        raise ValueError(f'{axis!r} is no axis: give a name, a size, or a sum of products such as "past + 2*tokens"')
    return [[int(factor) if factor.isdigit() else factor for factor in term] for term in terms]


class Input:
    """An input that is more than a shape: `Input("rows", "cols", range=(0, math.inf))`.

    dtype     default: the check's, or int64 with `below`
    range     the least and the greatest value, for roots, logarithms and divisors. Integers need this or `below`
    below     for indices: the axis that they count along
    distinct  no index comes twice, as for the rows that a kernel writes
    """

    def __init__(
        self,
        *axes: Axis,
        dtype: torch.dtype | None = None,
        range: tuple[float, float] | None = None,
        below: Axis | None = None,
        distinct: bool = False,
    ) -> None:
        self.axes = axes
        self.terms = [terms_of(axis) for axis in axes]
        self.dtype = torch.int64 if dtype is None and below is not None else dtype
        self.range = (0, 1) if dtype == torch.bool and range is None else range
        self.below = None if below is None else terms_of(below)
        self.distinct = distinct
        if self.dtype not in (None, *FLOAT_TYPES, *INTEGER_TYPES):
            raise ValueError(f"an input cannot be {dtype}: give float32, float16, bfloat16, bool or an integer type")
        if self.dtype in INTEGER_TYPES and (self.range is None) == (below is None):
            raise ValueError('integers need either range=(least, greatest), or below="the axis that they index"')
        if below is not None and self.dtype not in INTEGER_TYPES:
            raise ValueError(f"below is for indices, which cannot be {dtype}")
        if distinct and below is None:
            raise ValueError('distinct is for indices: add below="the axis that they index"')
        if range is not None and not (len(range) == 2 and range[0] <= range[1]):
            raise ValueError(f"range must be (least, greatest), such as (0, math.inf), not {range!r}")

    @property
    def names(self) -> list[str]:
        """The named sizes that it depends on."""
        axes = self.terms + ([self.below] if self.below else [])
        return [factor for terms in axes for term in terms for factor in term if isinstance(factor, str)]

    def shape(self, sizes: Sizes) -> list[int]:
        return [size_of(terms, sizes) for terms in self.terms]


def size_of(terms: Sequence[Sequence[Axis]], sizes: Sizes) -> int:
    return sum(math.prod(sizes[factor] if isinstance(factor, str) else factor for factor in term) for term in terms)
