"""Triton kernels, each against a PyTorch function: opdiff run --backend 'exec:python examples/triton/checked.py'

With --wrong, each has the mistake that its docstring names.
"""

from __future__ import annotations

import sys

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from opdiff_client import Backend
from torch import Tensor

WRONG = "--wrong" in sys.argv
TILE = 64


@triton.jit
def swiglu_kernel(gate: tl.tensor, up: tl.tensor, y: tl.tensor, count: int, WRONG: tl.constexpr) -> None:
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    g = tl.load(gate + at, at < count).to(tl.float32)
    result = g * tl.sigmoid(g) * tl.load(up + at, at < count)
    if WRONG:
        tl.store(y + at, result)
    else:
        tl.store(y + at, result, at < count)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """Wrong: the store has no mask."""
    y = torch.empty_like(gate)
    swiglu_kernel[(triton.cdiv(y.numel(), 1024),)](gate, up, y, y.numel(), WRONG)
    return y


@triton.jit
def norm_kernel(
    x: tl.tensor, residual: tl.tensor, weight: tl.tensor, y: tl.tensor, cols: int, eps: float, WIDTH: tl.constexpr
) -> None:
    col = tl.arange(0, WIDTH)
    at, inside = tl.program_id(0) * cols + col, col < cols
    total = tl.load(x + at, inside, 0).to(tl.float32) + tl.load(residual + at, inside, 0)
    tl.store(y + at, total * tl.rsqrt(tl.sum(total * total) / cols + eps) * tl.load(weight + col, inside), inside)


def fused_norm(x: Tensor, residual: Tensor, weight: Tensor, out: Tensor) -> None:
    """It fills a given output. Wrong: eps is ten times too large."""
    rows, cols = x.shape
    norm_kernel[(rows,)](x, residual, weight, out, cols, 1e-5 if WRONG else 1e-6, triton.next_power_of_2(cols))


@triton.jit
def linear_kernel(x: tl.tensor, w: tl.tensor, y: tl.tensor, rows: int, outs: int, cols: int, end: int) -> None:
    row, out = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 64 + tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, end, 64):
        col = start + tl.arange(0, 64)
        a = tl.load(x + row[:, None] * cols + col[None, :], (row[:, None] < rows) & (col[None, :] < end), 0)
        b = tl.load(w + out[None, :] * cols + col[:, None], (out[None, :] < outs) & (col[:, None] < end), 0)
        total = tl.dot(a, b, total)
    inside = (row[:, None] < rows) & (out[None, :] < outs)
    tl.store(y + row[:, None] * outs + out[None, :], total * tl.sigmoid(total), inside)


def linear_silu(x: Tensor, w: Tensor) -> Tensor:
    """Wrong: past 1,024 columns, the last one is left out."""
    (rows, cols), outs = x.shape, len(w)
    y = x.new_empty(rows, outs)
    end = cols - 1 if WRONG and cols > 1024 else cols
    linear_kernel[(triton.cdiv(rows, TILE), triton.cdiv(outs, TILE))](x, w, y, rows, outs, cols, end)
    return y


@triton.jit
def attention_kernel(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, y: tl.tensor, tokens: int, scale: float, DIM: tl.constexpr
) -> None:
    first = tl.program_id(0) // tl.cdiv(tokens, 64) * tokens * DIM + tl.arange(0, DIM)[None, :]
    tile = tl.program_id(0) % tl.cdiv(tokens, 64)
    query = tile * 64 + tl.arange(0, 64)[:, None]
    queries = tl.load(q + first + query * DIM, query < tokens, 0)
    largest, total = tl.full((64,), -float("inf"), tl.float32), tl.zeros((64,), tl.float32)
    mixed = tl.zeros((64, DIM), tl.float32)
    for start in range(0, tile * 64 + 1, 64):
        key = start + tl.arange(0, 64)
        keys = tl.load(k + first + key[:, None] * DIM, key[:, None] < tokens, 0)
        values = tl.load(v + first + key[:, None] * DIM, key[:, None] < tokens, 0)
        scores = tl.where(key[None, :] <= query, tl.dot(queries, tl.trans(keys)) * scale, -float("inf"))
        risen = tl.maximum(largest, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - risen[:, None]), tl.exp(largest - risen)
        total = total * shrink + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * shrink[:, None])
        largest = risen
    tl.store(y + first + query * DIM, mixed / total[:, None], query < tokens)


def flash_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Wrong: the scale is 3% too large."""
    heads, tokens, dim = q.shape
    y = torch.empty_like(q)
    attention_kernel[(heads * triton.cdiv(tokens, TILE),)](q, k, v, y, tokens, dim**-0.5 * (1.03 if WRONG else 1), dim)
    return y


backend = Backend("triton")
on_gpu = {"dtype": torch.bfloat16, "device": "cuda"}
row = ("rows", "cols")
backend.check("swiglu", swiglu, lambda gate, up: F.silu(gate) * up, inputs={"gate": row, "up": row}, **on_gpu)
backend.check(
    "fused_norm",
    fused_norm,
    lambda x, residual, weight: F.rms_norm(x + residual, weight.shape, weight, 1e-6),
    inputs={"x": row, "residual": row, "weight": ("cols",)},
    sizes={"cols": [1000, 4096]},
    **on_gpu,
)
backend.check(
    "linear_silu", linear_silu, lambda x, w: F.silu(x @ w.T), inputs={"x": row, "w": ("outs", "cols")}, **on_gpu
)
backend.check(
    "flash_attention",
    flash_attention,
    lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    inputs=dict.fromkeys("qkv", ("heads", "tokens", "dim")),
    sizes={"dim": [64, 128]},
    **on_gpu,
)
backend.serve()
