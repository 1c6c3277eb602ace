"""What opdiff finds in ggml's CPU backend, shown with ggml alone."""

import ctypes as C

import numpy as np

import ggml
from ggml import Graph


def mean_of_ones(keys: int, cache: type) -> float:
    """One query attends evenly to values that are all 1."""
    with Graph() as g:
        q = g.tensor(np.zeros((1, 64), np.float32))
        k, v = g.tensor(np.zeros((keys, 64), cache)), g.tensor(np.ones((keys, 64), cache))
        y = g.flash_attn_ext(q, k, v, None, 0.125, 0.0, 0.0)
        ggml.call("flash_attn_ext_set_prec", None, y, ggml.PREC_F32)
        return g.compute(y).item(0)


def product(w_type: str, activation: float) -> float:
    """64 weights from 0 to 1, the second 32 negated, by activations that are all equal. The sum is near 0."""
    ramp = np.linspace(0, 1, 32, dtype=np.float32)
    weights = np.concatenate([ramp, -ramp])
    with Graph() as g:
        w = g.new_tensor_1d(ggml.TYPES[w_type], 64)
        ggml.call("quantize_chunk", C.c_size_t, w.type, weights.ctypes.data, w.data, 0, 1, 64, None)
        return g.compute(g.mul_mat(w, g.tensor(np.full(64, activation, np.float32)))).item()


def hidden_row() -> float:
    """A softmax whose mask hides the whole row."""
    with Graph() as g:
        x, mask = np.zeros(2, np.float32), np.full(2, -np.inf, np.float32)
        return g.compute(g.soft_max_ext(g.tensor(x), g.tensor(mask), 1.0, 0.0)).item(0)


for keys in 2048, 4096, 8192:
    print(f"{keys} keys: an f16 cache gives {mean_of_ones(keys, np.float16):g}, f32 {mean_of_ones(keys, np.float32):g}")
for w_type in "q4_1", "q5_1", "q4_0":
    print(f"{w_type}: activations of 2040 give {product(w_type, 2040):.0f}, of 2050 {product(w_type, 2050):.0f}")
print(f"the softmax of a hidden row is {hidden_row()}")
