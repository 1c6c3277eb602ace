"""New tensors, joins, and indexing by integers."""

from __future__ import annotations

import math
from functools import partial
from typing import Sequence

import torch
from torch import Tensor

from .rules import RULES, rule
from .steps import Shape, Term, Untraceable, common_shape, emit, holding, retyped, scatter, step_of, view_of


@rule("full")
def full(shape: Shape, value: float, dtype: torch.dtype | None = None, **_: object) -> Tensor:
    by_value = torch.bool if isinstance(value, bool) else torch.int64 if isinstance(value, int) else None
    dtype = dtype or by_value or torch.get_default_dtype()
    number = value if dtype.is_floating_point else bool(value) if dtype == torch.bool else int(value)
    return holding(view_of(step_of(number), shape, [0] * len(shape), 0), dtype)


def full_like(x: Tensor, shape: Shape, value: float, dtype: torch.dtype | None = None, **_: object) -> Tensor:
    return full(shape, value, dtype or x.dtype)


for name, number in ("empty", 0.0), ("zeros", 0.0), ("ones", 1.0):
    RULES[name] = partial(full, value=number)
    RULES[f"new_{name}"] = partial(full_like, value=number)
    RULES[f"{name}_like"] = partial(lambda x, **options: full_like(x, x.shape, **options), value=number)

RULES.update(
    new_full=full_like,
    full_like=lambda x, value, **options: full_like(x, x.shape, value, **options),
    scalar_tensor=lambda value, **options: full([], float(value), **options),
    zero=lambda x: torch.zeros_like(x),
    stack=lambda parts, dim=0: cat([part.unsqueeze(dim) for part in parts], dim),
    embedding=lambda table, ids, *_: select(table, 0, ids),
    index_select=lambda x, dim, index: select(x, dim, index.reshape(-1)),
    gather=lambda x, dim, index, **_: select(x.reshape(-1), 0, places_along(x, dim, index)),
    scatter_add=lambda x, dim, index, source: scatter_along(x, dim, index, source, reduce="add"),
    index_add=lambda x, dim, index, source, alpha=1: put(x, [*[None] * (dim % x.ndim), index], source * alpha, True),
    index_copy=lambda x, dim, index, source: put(x, [*[None] * (dim % x.ndim), index], source),
    index_fill=lambda x, dim, index, value: put(x, [*[None] * (dim % x.ndim), index], value),
    tril=lambda x, diagonal=0: x.where(diagonals(x) <= diagonal, x.new_zeros(())),
    triu=lambda x, diagonal=0: x.where(diagonals(x) >= diagonal, x.new_zeros(())),
    eye=lambda rows, cols=None, **options: full([rows, cols or rows], 1.0, **options).tril().triu(),
)


def diagonals(x: Tensor) -> Tensor:
    return torch.arange(x.shape[-1]) - torch.arange(x.shape[-2])[:, None]


@rule("copy fill")
def copy(x: Tensor, source: Term, _: bool = False) -> Tensor:
    if not isinstance(source, Tensor):
        return full(x.shape, source, x.dtype)
    return source.to(x.dtype).expand(x.shape).clone(memory_format=torch.contiguous_format)


@rule("arange")
def arange(*given: float, dtype: torch.dtype | None = None, **_: object) -> Tensor:
    start, end, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    count = max(math.ceil((end - start) / step), 0)
    places = emit("arange", [], [count], torch.int64, count=count)
    values = places if step == 1 else places * step
    is_whole = all(isinstance(each, int) for each in given)
    return (values if start == 0 else values + start).to(dtype or (torch.int64 if is_whole else torch.float32))


@rule("cat")
def cat(given: Sequence[Tensor], dim: int = 0) -> Tensor:
    parts = [part for part in given if part.numel() > 0] or given[:1]
    dim = range(parts[0].ndim)[dim]
    shape, dtype = list(parts[0].shape), parts[0].dtype
    for part in parts[1:]:
        if part.shape[:dim] != parts[0].shape[:dim] or part.shape[dim + 1 :] != parts[0].shape[dim + 1 :]:
            raise ValueError("the sizes differ")
        shape[dim] += part.shape[dim]
        dtype = torch.promote_types(dtype, part.dtype)
    return emit("cat", parts, shape, dtype, axis=dim)


@rule("constant_pad_nd")
def pad(x: Tensor, widths: Sequence[int], value: float = 0) -> Tensor:
    for back, (before, after) in enumerate(zip(widths[::2], widths[1::2])):
        dim = x.ndim - 1 - back
        kept = x.narrow(dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
        ends = [x.new_full([*x.shape[:dim], max(width, 0), *x.shape[dim + 1 :]], value) for width in (before, after)]
        x = cat([ends[0], kept, ends[1]], dim)
    return x.clone()


@rule("repeat")
def repeat(x: Tensor, counts: Sequence[int]) -> Tensor:
    sizes = [1] * (len(counts) - x.ndim) + list(x.shape)
    tiles = x.reshape([each for size in sizes for each in (1, size)])
    tiled = tiles.expand([each for pair in zip(counts, sizes) for each in pair])
    return holding(step_of(tiled), x.dtype).view([count * size for count, size in zip(counts, sizes)])


@rule("flip")
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        x = select(x, dim, x.shape[dim] - 1 - torch.arange(x.shape[dim]))
    return x.clone()


@rule("roll")
def roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return roll(x.reshape(-1), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = select(x, dim, (torch.arange(x.shape[dim]) - shift) % x.shape[dim])
    return x


@rule("one_hot")
def one_hot(index: Tensor, classes: int = -1) -> Tensor:
    if classes < 0:
        raise Untraceable("its size depends on the values: give num_classes")
    return retyped(index[..., None] == torch.arange(classes), torch.int64)


def select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    dim = range(x.ndim)[dim]
    return emit("indexSelect", [x, index], [*x.shape[:dim], *index.shape, *x.shape[dim + 1 :]], x.dtype, axis=dim)


def places_in(x: Tensor) -> Tensor:
    return torch.arange(x.numel()).view(x.shape)


def places_along(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """The places in a flat x that `gather` and `scatter` mean."""
    dim = range(x.ndim)[dim]
    starts = places_in(x).narrow(dim, 0, 1)
    for axis in range(x.ndim):
        starts = starts if axis == dim else starts.narrow(axis, 0, index.shape[axis])
    return starts + index * math.prod(x.shape[dim + 1 :])


@rule("index _unsafe_index")
def take(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype == torch.bool for index in given.values()):
        raise Untraceable("a mask as an index gives a shape that depends on the values: use torch.where")
    axes = list(given)
    # As in numpy, the indices' axes go first, unless the indexed ones are neighbours.
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    joined = given[axes[0]] % x.shape[axes[0]]
    for axis in axes[1:]:
        joined = joined * x.shape[axis] + given[axis] % x.shape[axis]
    together = x.movedim(axes, list(range(first, first + len(axes)))).flatten(first, first + len(axes) - 1)
    return select(together, first, joined)


def store(x: Tensor, places: Tensor, values: Term, accumulate: bool) -> Tensor:
    """`x` with values written or added at these flat places."""
    source = copy(full(places.shape, 0, x.dtype), values).view(-1)
    if not accumulate:
        return scatter(x.reshape(-1), 0, places.reshape(-1), source).view(x.shape)
    return x + (retyped(places_in(x)[..., None] == places.reshape(-1), x.dtype) @ source)


@rule("scatter")
def scatter_along(x: Tensor, dim: int, index: Tensor, source: Term, reduce: str | None = None) -> Tensor:
    if reduce not in (None, "add"):
        raise Untraceable(f"a formula cannot scatter with {reduce}")
    if not isinstance(source, Tensor) and reduce is None:
        # One number for all: it does not matter which of two equal indices wins.
        hits = index.unsqueeze(dim % x.ndim + 1) == torch.arange(x.shape[dim]).view(-1, *[1] * (~dim % x.ndim))
        return x.masked_fill(hits.any(dim % x.ndim), source)
    values = source[tuple(map(slice, index.shape))] if isinstance(source, Tensor) else source
    return store(x, places_along(x, dim, index), values, reduce is not None)


@rule("index_put _index_put_impl")
def put(x: Tensor, indices: Sequence[Tensor | None], values: Term, accumulate: bool = False, _: bool = False) -> Tensor:
    *skipped, last = indices
    if last is None or any(index is not None for index in skipped):
        return store(x, take(places_in(x), indices), values, accumulate)
    dim = len(skipped)
    if last.dtype == torch.bool and not accumulate and (not isinstance(values, Tensor) or values.numel() == 1):
        mask = last.reshape(*last.shape, *[1] * (x.ndim - dim - last.ndim))
        return copy(x, values).where(mask.expand(common_shape(mask.shape, x.shape)), x)
    source = copy(take(x, indices), values).view(*x.shape[:dim], -1, *x.shape[dim + 1 :])
    index = last.reshape(-1) % x.shape[dim]
    if not accumulate:
        return scatter(x, dim, index, source)
    hits = retyped(index[:, None] == torch.arange(x.shape[dim]), x.dtype)
    return x + (source.movedim(dim, -1) @ hits).movedim(-1, dim)
