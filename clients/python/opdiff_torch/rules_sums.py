"""Reductions, norms, softmax, products and attention."""

from __future__ import annotations

import math
from typing import Union

import torch
from torch import Tensor

from .rules import RULES, rule
from .steps import Step, Untraceable, common_shape, emit, holding, retyped

Axes = Union[int, "list[int]", "tuple[int, ...]", None]


def axes_of(x: Tensor, dim: Axes) -> list[int]:
    given = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return [range(x.ndim)[axis] for axis in given] if x.ndim > 0 else []


def reduce(op: str, x: Tensor, dim: Axes, keepdim: bool, dtype: torch.dtype | None = None) -> Tensor:
    axes = axes_of(x, dim)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdim or axis not in axes]
    return emit(op, [x.to(dtype or x.dtype)], shape, dtype or x.dtype, axes=axes, keepdim=keepdim)


def along(op: str, x: Tensor, dim: int) -> Tensor:
    return emit(op, [x], x.shape, x.dtype, axis=range(x.ndim)[dim])


def summed_type(x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    return dtype or (x.dtype if x.is_floating_point() else torch.int64)


RULES.update(
    sum=lambda x, dim=None, keepdim=False, dtype=None: reduce("sum", x, dim, keepdim, summed_type(x, dtype)),
    mean=lambda x, dim=None, keepdim=False, dtype=None: reduce("mean", x, dim, keepdim, dtype),
    amax=lambda x, dim=None, keepdim=False: reduce("amax", x, dim, keepdim),
    amin=lambda x, dim=None, keepdim=False: -reduce("amax", -x, dim, keepdim),
    any=lambda x, dim=None, keepdim=False: reduce("amax", x, dim, keepdim, torch.bool),
    all=lambda x, dim=None, keepdim=False: ~reduce("amax", x == 0, dim, keepdim),
    logsumexp=lambda x, dim, keepdim=False: reduce("logsumexp", x, dim, keepdim),
    cumsum=lambda x, dim, dtype=None: along("cumsum", x.to(summed_type(x, dtype)), dim),
    _softmax=lambda x, dim, widens: along("softmax", x.float() if widens else x, dim),
    _log_softmax=lambda x, dim, widens: (x.float() if widens else x) - x.logsumexp(dim, True),
    std=lambda *args, **options: variance(*args, **options).sqrt(),
    var_mean=lambda x, dim=None, **options: (variance(x, dim, **options), x.mean(dim, options.get("keepdim", False))),
)


def extreme(name: str, x: Tensor, dim: int | None = None, keepdim: bool = False) -> object:
    values = x.amax(axes_of(x, dim), keepdim) if name == "max" else x.amin(axes_of(x, dim), keepdim)
    # The indices are refused only if an output depends on them.
    return values if dim is None else (values, holding(Step("untraceable", [], values.shape), torch.int64))


RULES.update(max=lambda *args: extreme("max", *args), min=lambda *args: extreme("min", *args))


@rule("var")
def variance(x: Tensor, dim: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, True)).square()
    if correction == 0:
        return squares.mean(dim, keepdim)
    count = math.prod(x.shape[axis] for axis in axes_of(x, dim))
    return squares.sum(dim, keepdim) / max(count - (correction or 1), 0)


@rule("linalg_vector_norm")
def norm(x: Tensor, order: float = 2, dim: Axes = None, keepdim: bool = False, dtype: object = None) -> Tensor:
    x = x.to(dtype) if isinstance(dtype, torch.dtype) else x
    if order == math.inf:
        return x.abs().amax(axes_of(x, dim), keepdim)
    return (x if order % 2 == 0 else x.abs()).pow(order).sum(dim, keepdim).pow(1 / order)


@rule("layer_norm")
def layer_norm(
    x: Tensor,
    shape: list[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    _: bool = True,
) -> Tensor:
    axes = list(range(-len(shape), 0))
    if (
        any(list(each.shape) != shape for each in (weight, bias) if each is not None)
        or list(x.shape[axes[0] :]) != shape
    ):
        raise ValueError("the shapes differ")
    centered = x - x.mean(axes, True)
    y = centered * (centered.square().mean(axes, True) + eps).rsqrt()
    y = y if weight is None else y * weight
    return retyped(y if bias is None else y + bias, x.dtype)


@rule("matmul mm bmm mv dot")
def matmul(a: Tensor, b: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError("the inner sizes differ")
    shape = [*common_shape(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[-1:][: b.ndim - 1]]
    return emit("matmul", [a, b], shape, dtype or a.dtype)


RULES["_int_mm"] = lambda a, b: matmul(a, b, torch.int32)


@rule("addmm addmv baddbmm")
def add_product(bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    product = matmul(a, b) * alpha
    return product if beta == 0 else product + bias.expand(product.shape) * beta


@rule("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return matmul(x, weight.t()) if bias is None else add_product(bias, x, weight.t())


@rule("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    _: list[int],
    groups: int,
) -> Tensor:
    if x.ndim != 3 or transposed:
        raise Untraceable("of the convolutions, a formula has conv1d")
    reach = (weight.shape[-1] - 1) * dilation[0] + 1
    windows = torch.constant_pad_nd(x, padding * 2).unfold(-1, reach, stride[0])[..., :: dilation[0]]
    patches = windows.unflatten(1, (groups, -1)).transpose(2, 3).flatten(3)
    y = (weight.unflatten(0, (groups, -1)).flatten(2) @ patches.transpose(2, 3)).flatten(1, 2)
    return y if bias is None else y + bias.view(y.shape[1], 1)


@rule("scaled_dot_product_attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if dropout != 0:
        raise Untraceable("dropout is random: set dropout_p to 0")
    if enable_gqa:
        if any(q.shape[-3] % each.shape[-3] != 0 for each in (k, v)):
            raise ValueError("the heads do not divide")
        k, v = (each.repeat_interleave(q.shape[-3] // each.shape[-3], -3) for each in (k, v))
    scores = q @ k.transpose(-2, -1) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = scores.where(torch.arange(k.shape[-2]) <= torch.arange(q.shape[-2])[:, None], -math.inf)
    if mask is not None:
        mask = mask.expand(scores.shape)
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    return emit("safeSoftmax", [scores], scores.shape, q.dtype) @ v
