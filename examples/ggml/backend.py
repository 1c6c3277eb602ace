"""ggml's CPU backend, on one thread: opdiff run --backend 'exec:python3 examples/ggml/backend.py'"""

import argparse
import ctypes as C
import functools
from types import SimpleNamespace as Params
from typing import Callable

from opdiff_client import Backend, Tensors, absent

import numpy as np

import ggml
from ggml import Graph, Tensor

Kernel = Callable[[Graph, Tensors, Params], None]
Precision = dict[str, str | int]

FLOATS = ["f32", "f16", "bf16"]
WEIGHTS = {"w_type": [name for name in ggml.TYPES if name != "i32"]}
ROPE_NEOX = 2
BATCH = 512

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--f16-sum", action="store_true", help="declare that flash attention sums f16 values in f16")
arguments = parser.parse_args()
try:
    backend = Backend("ggml-cpu", adapter=f"ggml {ggml.call('version', C.c_char_p).decode()}")
except FileNotFoundError as error:
    absent(str(error))


def op(**declarations: object) -> Callable[[Kernel], Kernel]:
    """Like `backend.op`, for a kernel that also gets a new graph."""

    def register(kernel: Kernel) -> Kernel:
        @backend.op(**declarations)
        @functools.wraps(kernel)
        def run(t: Tensors, p: Params) -> None:
            with Graph() as g:
                kernel(g, t, p)

        return kernel

    return register


def fill(output: np.ndarray, g: Graph, result: Tensor) -> None:
    output[...] = g.compute(result).reshape(output.shape)


def product_precision(p: Params) -> Precision:
    """Activations take the form that goes with the weights."""
    if p.w_type in FLOATS:
        return {"activations": p.w_type}
    return {"activations": "q8", "q8_block": 256 if p.w_type.endswith("_k") else 32}


@op(accepts=WEIGHTS, precision=product_precision)
def matmul(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.mul_mat(g.tensor(t.w, p.w_type), g.tensor(t.x)))


op(name="matvec", accepts=WEIGHTS, precision=product_precision)(matmul)


@op(accepts=WEIGHTS, precision=product_precision)
def grouped_matmul(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y.swapaxes(0, 1), g, g.mul_mat(g.tensor(t.w, p.w_type), g.tensor(t.x.swapaxes(0, 1))))


@op(accepts=WEIGHTS, precision=product_precision)
def expert_matmul(g: Graph, t: Tensors, p: Params) -> None:
    """ggml has no empty slot, and takes an expert once for each token. So each slot that is in use is a token."""
    used = t.ids >= 0
    x = np.broadcast_to(t.x, (p.tokens, p.picks, p.cols))[used]
    t.y = 0
    if used.any():
        y = g.mul_mat_id(g.tensor(t.w, p.w_type), g.tensor(x[:, None]), g.tensor(t.ids[used][:, None]))
        t.y[used] = g.compute(y).reshape(-1, p.rows)


@op(accepts=WEIGHTS)
def embedding(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.get_rows(g.tensor(t.w, p.w_type), g.tensor(t.ids)))


def attention_precision(p: Params) -> Precision:
    """Queries are rounded to the cache's type. The call asks for f32 sums, as llama.cpp's does."""
    sums = {"value_sum": "f16"} if arguments.f16_sum and p.cache_type == "f16" else {}
    return {"attention": p.cache_type, **sums}


def attend(g: Graph, t: Tensors, p: Params, batch: slice) -> None:
    positions = p.cache_len + np.arange(p.tokens)[batch]
    window = p.window or p.capacity
    seen = slice(max(0, positions[0] + 1 - window), positions[-1] + 1)
    age = positions[:, None] - np.arange(seen.start, seen.stop)
    mask = np.where((age >= 0) & (age < window), np.float16(0), np.float16(-np.inf))
    operands = t.q[batch].swapaxes(0, 1), t.cache_k[:, seen], t.cache_v[:, seen], mask
    y = g.flash_attn_ext(*map(g.tensor, operands), float(p.scale), 0.0, 0.0)
    ggml.call("flash_attn_ext_set_prec", None, y, ggml.PREC_F32)
    if t.sinks is not None:
        ggml.call("flash_attn_ext_add_sinks", None, y, g.tensor(t.sinks))
    fill(t.y[batch], g, y)


@backend.op(accepts={"cache_type": FLOATS}, precision=attention_precision)
def attention(t: Tensors, p: Params) -> None:
    """In batches, as llama.cpp runs a prompt: the mask has an element for each query and key."""
    for first in range(0, p.tokens, BATCH):
        with Graph() as g:
            attend(g, t, p, slice(first, first + BATCH))


@op(
    accepts={"frequencies": ["theta"]},
    params={"placement": ["head"]},
    supports=lambda p: p.head_dim % 2 == 0 or "head_dim is odd",
)
def rope(g: Graph, t: Tensors, p: Params) -> None:
    turn = g.rope_ext_back if p.inverse else g.rope_ext
    mode = ROPE_NEOX if p.pairing == "half" else 0
    no_yarn = 0, float(p.theta), 1.0, 0.0, float(p.gain), 0.0, 0.0
    fill(t.y, g, turn(g.tensor(t.x), g.tensor(t.positions), None, p.rotary_dim, mode, *no_yarn))


@op()
def softmax(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.soft_max_ext(g.tensor(t.x), None, float(p.scale), 0.0))


@op()
def rms_norm(g: Graph, t: Tensors, p: Params) -> None:
    """As in a GGUF file, the weight has its offset already."""
    y = g.rms_norm(g.tensor(t.x), float(p.eps))
    fill(t.y, g, y if t.weight is None else g.mul(y, g.tensor(t.weight + np.float32(p.weight_offset))))


@op(params={"eps_mode": ["floor"]})
def l2_norm(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.l2_norm(g.tensor(t.x), float(p.eps)))


@op()
def gated_norm(g: Graph, t: Tensors, p: Params) -> None:
    normed = g.mul(g.rms_norm(g.tensor(t.x), float(p.eps)), g.tensor(t.weight))
    fill(t.y, g, g.mul(normed, g.silu(g.tensor(t.gate))))


@op()
def silu_mul(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.swiglu_split(g.tensor(t.gate), g.tensor(t.up)))


@op(precision=lambda p: {"activations": "f16"} if p.curve == "gelu_tanh" else {})
def activation(g: Graph, t: Tensors, p: Params) -> None:
    """ggml_gelu looks its f16 result up by its f16 argument."""
    curve = {"gelu_tanh": g.gelu, "gelu_erf": g.gelu_erf, "silu": g.silu}[p.curve]
    fill(t.y, g, curve(g.tensor(t.x)))


@op()
def elementwise(g: Graph, t: Tensors, p: Params) -> None:
    a, b = g.tensor(t.a), g.tensor(t.b)
    fill(t.y, g, g.add(a, b) if p.operation == "add" else g.mul(a, g.sigmoid(b) if p.operation == "gate" else b))


@op(accepts={"ties": ["highest"]})
def argmax(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.index, g, g.argmax(g.tensor(t.x)))


@op(accepts={"ties": ["any"]}, params={"has_lengths": [False]}, supports=lambda p: p.k <= p.cols or "k is above cols")
def top_k(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.indices, g, g.top_k(g.tensor(t.x), p.k))


@op()
def short_conv(g: Graph, t: Tensors, p: Params) -> None:
    rows = np.concatenate([t.state, t.x])
    fill(t.y, g, g.ssm_conv(g.tensor(rows.T), g.tensor(t.weight)))
    t.state = rows[p.tokens :]


@op(params={"rate_form": ["negated"]})
def delta_gates(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.log_decay, g, g.mul(g.softplus(g.add(g.tensor(t.a), g.tensor(t.dt_bias))), g.tensor(t.rate)))
    fill(t.beta, g, g.sigmoid(g.tensor(t.b)))


@op(params={"head_order": ["tiled"], "value_dim": lambda p: p.key_dim})
def gated_delta_rule(g: Graph, t: Tensors, p: Params) -> None:
    """ggml keeps the state transposed, gives it after the output, and always scales by 1 / √key_dim."""
    state = t.state.swapaxes(1, 2)
    operands = t.q, t.k, t.v, t.log_decay[..., None], t.beta[..., None], state.ravel()
    y, after = np.split(g.compute(g.gated_delta_net(*map(g.tensor, operands))).ravel(), [t.y.size])
    t.y = y.reshape(t.y.shape) * np.float64(p.scale * p.key_dim**0.5)
    state[...] = after.reshape(state.shape)


@op(accepts={"from_type": FLOATS, "to_type": FLOATS})
def cast(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.cast(g.tensor(t.x), ggml.TYPES[p.to_type]))


@op(accepts={"cache_type": FLOATS})
def kv_cache_append_token_major(g: Graph, t: Tensors, p: Params) -> None:
    positions = g.tensor(np.arange(p.cache_len, p.cache_len + p.new_tokens, dtype=np.int32))
    for cache, new in (t.cache_k, t.new_k), (t.cache_v, t.new_v):
        rows = g.tensor(cache.reshape(p.capacity, -1)), g.tensor(new.reshape(p.new_tokens, -1))
        fill(cache, g, g.set_rows(*rows, positions))


backend.serve()
