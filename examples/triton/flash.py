"""A bf16 flash attention in Triton: opdiff run attention --backend 'exec:python examples/triton/flash.py'

With --fault NAME it has one planted fault.
"""

import argparse
from types import SimpleNamespace

from opdiff_client import Backend, Tensors

import torch
import triton
import triton.language as tl

FAULTS = [
    "key-lost",
    "key-doubled",
    "key-not-in-total",
    "tile-lost",
    "stale-last-tile",
    "scale-off",
    "result-off",
    "capped",
    "finite-mask",
    "values-before-window",
]
TILE = 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fault", choices=FAULTS, default="")
FAULT = parser.parse_args().fault


@triton.jit(do_not_specialize=["tokens", "heads", "group", "capacity", "cache_len", "window"])
def flash(
    Q: "*bf16", K: "*bf16", V: "*bf16", Y: "*bf16",
    tokens: "i32", heads: "i32", group: "i32", capacity: "i32", cache_len: "i32", window: "i32", scale: "fp32",
    DIM: tl.constexpr, TILE: tl.constexpr, FAULT: tl.constexpr,
) -> None:
    # In 64 bits, so that offsets may pass 2³¹.
    head = (tl.program_id(0) % heads).to(tl.int64)
    first_token = tl.program_id(0) // heads * TILE
    token = first_token + tl.arange(0, TILE)
    element = tl.arange(0, DIM)
    own = (token[:, None] * heads + head) * DIM + element
    q = tl.load(Q + own, mask=token[:, None] < tokens, other=0.0)
    position = cache_len + token
    first_key = tl.maximum(cache_len + first_token - window + 1, 0)
    end = cache_len + tl.minimum(first_token + TILE, tokens)

    largest = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    sums = tl.zeros([TILE, DIM], tl.float32)
    for start in range(first_key // TILE * TILE, end, TILE):
        key = start + tl.arange(0, TILE)
        rows = (head // group * capacity + key[:, None]) * DIM + element
        is_loaded = (key >= first_key) & (key < end)
        scores = tl.dot(q, tl.trans(tl.load(K + rows, mask=is_loaded[:, None], other=0.0))) * scale
        is_seen = (key[None, :] <= position[:, None]) & (key[None, :] > position[:, None] - window) & is_loaded[None, :]
        if FAULT == "key-lost":
            is_seen = is_seen & (key[None, :] != 1499)
        if FAULT == "tile-lost":
            is_seen = is_seen & (key[None, :] // TILE != 40)
        if FAULT == "scale-off":
            scores = scores * 1.02
        if FAULT == "capped":
            scores = 100 * tl.sigmoid(scores / 25) - 50
        if FAULT == "finite-mask":
            scores = tl.where(is_seen, scores, -1e9)
        else:
            scores = tl.where(is_seen, scores, float("-inf"))

        risen = tl.maximum(largest, tl.max(scores, 1))
        # A query that has seen no key yet has nothing to take off.
        shift = tl.where(risen == float("-inf"), 0.0, risen)
        weights = tl.exp(scores - shift[:, None])
        rescale = tl.exp(largest - shift)
        largest = risen
        if FAULT == "key-doubled":
            weights = tl.where(key[None, :] == 2048, 2 * weights, weights)
        if FAULT == "key-not-in-total":
            total = total * rescale + tl.sum(tl.where(key[None, :] == 3071, 0.0, weights), 1)
        else:
            total = total * rescale + tl.sum(weights, 1)
        if FAULT == "stale-last-tile":
            rows = rows - tl.where((start >= 2048) & (start + TILE > end), TILE * DIM, 0)
        if FAULT == "values-before-window":
            is_loaded = key < end
        values = tl.load(V + rows, mask=is_loaded[:, None], other=0.0)
        sums = sums * rescale[:, None] + tl.dot(weights.to(tl.bfloat16), values)

    y = sums / total[:, None]
    if FAULT == "result-off":
        y = y * 0.98
    tl.store(Y + own, y.to(tl.bfloat16), mask=token[:, None] < tokens)


backend = Backend(f"triton-{FAULT or 'flash'}", device="cuda")


@backend.op(
    accepts={"act_type": ["bf16"], "cache_type": ["bf16"]},
    params={"head_dim": [64, 128], "has_sinks": [False]},
    precision={"attention": "bf16", "rounding": "any"},
)
def attention(t: Tensors[torch.Tensor], p: SimpleNamespace) -> None:
    tensors = t.q, t.cache_k, t.cache_v, t.y
    sizes = p.tokens, p.heads, p.heads // p.kv_heads, p.capacity, p.cache_len, p.window or p.capacity
    flash[(triton.cdiv(p.tokens, TILE) * p.heads,)](*tensors, *sizes, float(p.scale), p.head_dim, TILE, FAULT)


backend.serve()
