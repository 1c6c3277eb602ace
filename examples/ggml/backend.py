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
BLOCKS = ["q8_0", "q4_0"]
EITHER = [False, True]
PRODUCTS = {**WEIGHTS, "has_bias": EITHER}
ROPE_MODES = {"one": 2, "sections": 8, "interleaved": 40}
GLU_OPS = {"relu": 0, "gelu_tanh": 1, "silu": 2, "gelu_erf": 4, "gelu_quick": 5}
UNARY_OPS = {
    "gelu_tanh": "gelu",
    "sign": "sgn",
    **{name: name for name in ("gelu_erf", "gelu_quick", "silu", "relu", "elu", "sigmoid", "tanh", "softplus")},
    **{name: name for name in ("exp", "hardsigmoid", "hardswish", "neg", "abs", "step")},
}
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
    return {"activations": "q8", "q8_block": 256 if p.w_type.endswith(("_k", "_xs")) else 32}


@op(accepts=PRODUCTS, precision=product_precision)
def matmul(g: Graph, t: Tensors, p: Params) -> None:
    y = g.mul_mat(g.tensor(t.w, p.w_type), g.tensor(t.x))
    fill(t.y, g, g.add(y, g.tensor(t.bias)) if p.has_bias else y)


op(name="matvec", accepts=PRODUCTS, precision=product_precision)(matmul)


@op(accepts={**PRODUCTS, "group_major": EITHER, "w_broadcast": EITHER}, precision=product_precision)
def grouped_matmul(g: Graph, t: Tensors, p: Params) -> None:
    x, output = (t.x, t.y) if p.group_major else (t.x.swapaxes(0, 1), t.y.swapaxes(0, 1))
    y = g.mul_mat(g.tensor(t.w, p.w_type), g.tensor(x))
    fill(output, g, g.add(y, g.tensor(t.bias[:, None])) if p.has_bias else y)


@op(accepts=PRODUCTS, precision=product_precision)
def expert_matmul(g: Graph, t: Tensors, p: Params) -> None:
    """ggml has no empty slot, and takes an expert once for each token. So each slot that is in use is a token."""
    used = t.ids >= 0
    x = np.broadcast_to(t.x, (p.tokens, p.picks, p.cols))[used]
    t.y = 0
    if used.any():
        ids = g.tensor(t.ids[used][:, None])
        y = g.mul_mat_id(g.tensor(t.w, p.w_type), g.tensor(x[:, None]), ids)
        t.y[used] = g.compute(g.add_id(y, g.tensor(t.bias), ids) if p.has_bias else y).reshape(-1, p.rows)


@op(accepts=WEIGHTS)
def embedding(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.get_rows(g.tensor(t.w, p.w_type), g.tensor(t.ids)))


def attention_precision(p: Params) -> Precision:
    """Queries take the form that goes with the cache, and a mask is f16. It asks for f32 sums, as llama.cpp does."""
    scores = {"attention": "f16"} if p.has_mask else {}
    if p.cache_type in BLOCKS:
        return {"activations": "q8", "q8_block": 32, **scores}
    sums = {"value_sum": "f16"} if arguments.f16_sum and p.cache_type == "f16" else {}
    return scores if p.cache_type == "f32" else {"attention": p.cache_type, **sums}


def attend(g: Graph, t: Tensors, p: Params, batch: slice) -> None:
    positions = p.cache_len + np.arange(p.tokens)[batch]
    length = p.cache_len + p.tokens
    window = p.window or length
    seen = np.arange(max(0, positions[0] + 1 - window), positions[-1] + 1 if p.causal else length)
    age = positions[:, None] - seen
    visible = ((age >= 0) | (not p.causal)) & (age < window)
    mask = np.where(visible, t.mask[batch, seen] if p.has_mask else np.float16(0), np.float16(-np.inf))
    k, v = (g.tensor(cache[:, seen % p.capacity], p.cache_type) for cache in (t.cache_k, t.cache_v))
    operands = g.tensor(t.q[batch].swapaxes(0, 1)), k, v, g.tensor(mask.astype(np.float16))
    y = g.flash_attn_ext(*operands, float(p.scale), 0.0, float(p.softcap) if p.has_softcap else 0.0)
    ggml.call("flash_attn_ext_set_prec", None, y, ggml.PREC_F32)
    if t.sinks is not None:
        ggml.call("flash_attn_ext_add_sinks", None, y, g.tensor(t.sinks))
    fill(t.y[batch], g, y)


@backend.op(
    accepts={
        "cache_type": FLOATS + BLOCKS,
        **dict.fromkeys(("causal", "has_mask", "has_softcap", "has_value_dim", "ring"), EITHER),
    },
    precision=attention_precision,
)
def attention(t: Tensors, p: Params) -> None:
    """In batches, as llama.cpp runs a prompt: the mask has an element for each query and key."""
    for first in range(0, p.tokens, BATCH):
        with Graph() as g:
            attend(g, t, p, slice(first, first + BATCH))


def rope_limits(p: Params) -> bool | str:
    if p.position_axes != "one" and p.pairing != "half":
        return "rope_multi pairs the halves of a head"
    return p.head_dim % 2 == 0 or "head_dim is odd"


@op(
    accepts={"frequencies": ["theta", "linear", "yarn"], "position_axes": [*ROPE_MODES]},
    params={"placement": ["head"]},
    supports=rope_limits,
)
def rope(g: Graph, t: Tensors, p: Params) -> None:
    slowed = 1 if p.frequencies == "theta" else 1 / p.factor
    reals = p.theta, slowed, p.frequencies == "yarn", p.gain, p.beta_fast, p.beta_slow
    settings = ROPE_MODES[p.position_axes] if p.pairing == "half" else 0, int(p.original_context), *map(float, reals)
    if p.position_axes == "one":
        turn = g.rope_ext_back if p.inverse else g.rope_ext
        return fill(t.y, g, turn(g.tensor(t.x), g.tensor(t.positions), None, p.rotary_dim, *settings))
    # ggml has a fourth axis, for the interleaved pairs that are left over. Those take the time.
    positions = g.tensor(t.positions[[0, 1, 2, 0]].ravel())
    sections = (C.c_int * 4)(p.rotary_dim // 2 - p.height_pairs - p.width_pairs, p.height_pairs, p.width_pairs, 0)
    turn = g.rope_multi_back if p.inverse else g.rope_multi
    fill(t.y, g, turn(g.tensor(t.x), positions, None, p.rotary_dim, sections, *settings))


@op(accepts={"has_mask": EITHER, "has_sinks": EITHER})
def softmax(g: Graph, t: Tensors, p: Params) -> None:
    """A sink belongs to a head, so each row is one."""
    mask = g.tensor(t.mask[:, None]) if p.has_mask else None
    y = g.soft_max_ext(g.tensor(t.x[:, None]), mask, float(p.scale), 0.0)
    if p.has_sinks:
        ggml.call("soft_max_add_sinks", None, y, g.tensor(t.sinks))
    fill(t.y, g, y)


@op(accepts={"has_weight": EITHER, "has_bias": EITHER})
def layer_norm(g: Graph, t: Tensors, p: Params) -> None:
    y = g.norm(g.tensor(t.x), float(p.eps))
    y = g.mul(y, g.tensor(t.weight)) if p.has_weight else y
    fill(t.y, g, g.add(y, g.tensor(t.bias)) if p.has_bias else y)


@op()
def add_rms_norm(g: Graph, t: Tensors, p: Params) -> None:
    total = g.add(g.tensor(t.x), g.tensor(t.residual))
    fill(t.sum, g, total)
    fill(t.y, g, g.mul(g.rms_norm(total, float(p.eps)), g.tensor(t.weight)))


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


def curve_precision(p: Params) -> Precision:
    """Two of the GELUs look their f16 result up by their f16 argument."""
    return {"activations": "f16"} if p.curve in ("gelu_tanh", "gelu_quick") else {}


@op(accepts={"curve": [*GLU_OPS, "gpt_oss"], "gate_half": ["first", "second"]}, precision=curve_precision)
def glu(g: Graph, t: Tensors, p: Params) -> None:
    swapped = p.gate_half == "second"
    if p.curve != "gpt_oss":
        return fill(t.y, g, g.glu(g.tensor(t.x), GLU_OPS[p.curve], swapped))
    gate, up = np.split(t.x, 2, -1)[:: -1 if swapped else 1]
    fill(t.y, g, g.swiglu_oai(g.tensor(gate), g.tensor(up), float(p.alpha), float(p.limit)))


@op(accepts={"curve": [*UNARY_OPS, "leaky_relu", "relu_squared"]}, precision=curve_precision)
def activation(g: Graph, t: Tensors, p: Params) -> None:
    curves = {
        **{curve: getattr(g, name) for curve, name in UNARY_OPS.items()},
        "leaky_relu": lambda x: g.leaky_relu(x, float(p.slope), False),
        "relu_squared": lambda x: g.sqr(g.relu(x)),
    }
    fill(t.y, g, curves[p.curve](g.tensor(t.x)))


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


@op(accepts={"to_type": BLOCKS})
def quantize(g: Graph, t: Tensors, p: Params) -> None:
    fill(t.y, g, g.cast(g.tensor(t.x), ggml.TYPES[p.to_type]))


@op(accepts={"cache_type": FLOATS + BLOCKS, "ring": EITHER})
def kv_cache_append_token_major(g: Graph, t: Tensors, p: Params) -> None:
    positions = g.tensor(np.arange(p.cache_len, p.cache_len + p.new_tokens, dtype=np.int32) % p.capacity)
    for cache, new in (t.cache_k, t.new_k), (t.cache_v, t.new_v):
        rows = g.tensor(cache.reshape(p.capacity, -1), p.cache_type), g.tensor(new.reshape(p.new_tokens, -1))
        fill(cache, g, g.set_rows(*rows, positions))


backend.serve()
