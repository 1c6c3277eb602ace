"""The peer of matvec-case.ts: the usual Python test of a 4,096 × 4,096 matvec, on one thread.

It draws the inputs, dequantizes, multiplies in float64 and compares. The kernel under test is not timed.
Usage: python3 packages/core/benchmarks/peers/matvec.py f32|q4_k numpy|PyTorch
"""

import os
import statistics
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

SIDE = 4096
RUNS = 5
BLOCK_ELEMENTS = 256
BLOCK_BYTES = 144


def uniform(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return 2 * random.random(shape, dtype=np.float32) - 1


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


def numpy_test(weight_type: str, seed: int) -> None:
    random = np.random.default_rng(seed)
    w = q4_k_weights(random) if weight_type == "q4_k" else uniform(random, (SIDE, SIDE))
    expected = w.astype(np.float64) @ uniform(random, (SIDE,)).astype(np.float64)
    np.testing.assert_allclose(expected.astype(np.float32), expected, rtol=1e-4, atol=1e-4)


def pytorch_test(weight_type: str, seed: int) -> None:
    torch.manual_seed(seed)
    if weight_type == "q4_k":
        w = torch.from_numpy(q4_k_weights(np.random.default_rng(seed)))
    else:
        w = torch.empty(SIDE, SIDE).uniform_(-1, 1)
    expected = w.double() @ torch.empty(SIDE).uniform_(-1, 1).double()
    torch.testing.assert_close(expected.float().double(), expected, rtol=1e-4, atol=1e-4)


def cpu_seconds(seed: int) -> float:
    started = time.process_time()
    TESTS[library](weights, seed)
    return time.process_time() - started


TESTS = {"numpy": numpy_test, "PyTorch": pytorch_test}
weights, library = sys.argv[1:]
if library == "PyTorch":
    import torch

    torch.set_num_threads(1)
print(f"{statistics.median(cpu_seconds(seed) for seed in range(RUNS)):.4f} CPU-seconds")
