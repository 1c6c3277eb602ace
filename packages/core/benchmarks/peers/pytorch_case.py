"""The peer of one-case.ts: the usual PyTorch test of one case, in float64 on one thread.

It prints two times: of the op alone, and of the whole test, which also draws the inputs, dequantizes and compares.
Usage: python3 packages/core/benchmarks/peers/pytorch_case.py attention | TOKENS f32|q4_k
"""

import os
import statistics
import sys
import time
from collections.abc import Callable

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import torch  # noqa: E402

RUNS = 3
SIDE = 4096
QUERIES, HEADS, KV_HEADS, HEAD_DIM = 512, 16, 8, 128
BLOCK_ELEMENTS = 256
BLOCK_BYTES = 144


def uniform(*shape: int) -> torch.Tensor:
    return torch.empty(shape).uniform_(-1, 1)


def q4_k_weights(random: np.random.Generator) -> np.ndarray:
    """A block is two f16 factors, eight 6-bit scales and minimums in 12 bytes, and 256 4-bit codes."""
    count = SIDE * SIDE // BLOCK_ELEMENTS
    blocks = random.integers(0, 256, (count, BLOCK_BYTES), dtype=np.uint8)
    blocks[:, :4] = random.uniform(0.001, 0.01, (count, 2)).astype(np.float16).view(np.uint8)

    factors = blocks[:, :4].view(np.float16).astype(np.float32)
    low_scales, low_mins, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scales = factors[:, :1] * np.hstack([low_scales & 63, (rest & 15) | (low_scales >> 6 << 4)])
    mins = factors[:, 1:] * np.hstack([low_mins & 63, (rest >> 4) | (low_mins >> 6 << 4)])
    pairs = blocks[:, 16:].reshape(count, 4, 32)
    codes = np.stack([pairs & 15, pairs >> 4], axis=2).reshape(count, 8, 32)
    return (scales[..., None] * codes - mins[..., None]).reshape(SIDE, SIDE)


def product(tokens: int, weight_type: str) -> Callable[[], torch.Tensor]:
    w = torch.from_numpy(q4_k_weights(np.random.default_rng())) if weight_type == "q4_k" else uniform(SIDE, SIDE)
    x, w = uniform(tokens, SIDE).double(), w.double()
    return lambda: x @ w.T


def attention() -> Callable[[], torch.Tensor]:
    q, k, v = (uniform(1, heads, QUERIES, HEAD_DIM).bfloat16().double() for heads in (HEADS, KV_HEADS, KV_HEADS))
    return lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def cpu_seconds(args: list[str]) -> tuple[float, float]:
    started = time.process_time()
    op = attention() if args == ["attention"] else product(int(args[0]), args[1])
    drawn = time.process_time()
    expected = op()
    computed = time.process_time()
    torch.testing.assert_close(expected.float().double(), expected, rtol=1e-4, atol=1e-4)
    return computed - drawn, time.process_time() - started


torch.set_num_threads(1)
alone, whole = zip(*(cpu_seconds(sys.argv[1:]) for _ in range(RUNS)))
print(f"{statistics.median(alone):.4f} {statistics.median(whole):.4f} CPU-seconds")
