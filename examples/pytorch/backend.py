"""PyTorch's own kernels: opdiff run --backend 'exec:python examples/pytorch/backend.py --device cpu --mode f32'"""

import functools
from types import SimpleNamespace

from opdiff_client import Backend

import torch
import torch.nn.functional as F

import attention
import fp8
import mode

FLOATS = ["f32", "f16", "bf16"]
EITHER = [False, True]
CACHES = {"cache_type": [mode.STORAGE, *fp8.FP8]}
TYPES = {name: [mode.STORAGE] for name in ("w_type", "act_type", "cache_type")}
backend = Backend(
    f"pytorch-{mode.DEVICE}-{mode.MODE}",
    device=mode.DEVICE,
    accepts={**TYPES, "strided": EITHER, "cache_layout": ["head_major", "token_major"]},
)
op = backend.op


def either(*conventions):
    return dict.fromkeys(conventions, EITHER)


def attention_limits(p: SimpleNamespace) -> bool | str:
    if mode.ON_GPU and mode.MODE == "bf16" and p.heads > 65535:
        return "CUDA refuses to launch it for more than 65,535 heads"
    value_dim = p.value_dim if p.has_value_dim else p.head_dim
    if p.has_lse and mode.ON_GPU and (p.head_dim % 8 or value_dim % 8):
        return "the kernel that gives lse takes widths in multiples of 8"
    if p.has_lse and not mode.ON_GPU and value_dim != p.head_dim:
        return "the kernel that gives lse takes values as wide as keys"
    return p.tokens <= 8192 or "the mask would be too large"


for kernel, own in (attention.attention, "ring"), (attention.paged_attention, "batched"):
    accepts = {**CACHES, **either("causal", "has_mask", "has_value_dim", "has_lse", own)}
    op(kernel, accepts=accepts, precision=mode.ATTENTION, supports=attention_limits)
op(attention.sparse_attention, precision=mode.ATTENTION)

op(
    fp8.quantize,
    accepts={"to_type": [*fp8.FP8], "scaling": ["row", "tensor", "group", "block"], "scale_type": ["f32", "ue8m0"]},
)
# On the processor, _scaled_mm takes one scale for each tensor.
op(
    fp8.scaled_matmul,
    accepts={
        "w_type": [f"{name}_tensor" for name in fp8.FP8] + ["fp8_e4m3_channel"] * mode.ON_GPU,
        "x_type": [f"{name}_tensor" for name in fp8.FP8] + ["fp8_e4m3_token"] * mode.ON_GPU,
        "has_bias": EITHER,
    },
    # Hopper's FP8 tensor cores keep about 14 bits of a sum, and truncate.
    precision={"accumulate": "f16", "rounding": "any"} if mode.ON_GPU else None,
    supports=fp8.cublas_limits if mode.ON_GPU else None,
)


@op(accepts=either("has_bias", "w_transposed"), precision=mode.PRODUCTS)
def matvec(t, p):
    t.y = F.linear(t.x, t.w.T if p.w_transposed else t.w, t.bias)


@op(accepts=either("has_bias", "w_transposed", "x_transposed"), precision=mode.PRODUCTS)
def matmul(t, p):
    t.y = F.linear(t.x.T if p.x_transposed else t.x, t.w.T if p.w_transposed else t.w, t.bias)


@op(
    accepts=either("has_bias", "w_transposed", "x_transposed", "group_major", "w_broadcast", "x_broadcast"),
    precision=mode.PRODUCTS,
    supports=lambda p: not p.w_broadcast or p.matrices in (1, p.groups) or "PyTorch broadcasts only an axis of size 1",
)
def grouped_matmul(t, p):
    x = t.x.mT if p.x_transposed else t.x if p.group_major else t.x.transpose(0, 1)
    x, w = (operand.expand(p.groups, -1, -1) for operand in (x, t.w if p.w_transposed else t.w.mT))
    y = torch.baddbmm(t.bias[:, None], x, w) if p.has_bias else torch.bmm(x, w)
    t.y = y if p.group_major else y.transpose(0, 1)


@op
def embedding(t, p):
    t.y = F.embedding(t.ids, t.w)


@op(precision=mode.CONVOLUTION)
def short_conv(t, p):
    rows = torch.cat([t.state, t.x])
    t.y = F.conv1d(rows.T, t.weight[:, None].to(rows.dtype), groups=p.channels).T
    t.state = rows[p.tokens :]


@op
def rope(t, p):
    """PyTorch has no fused op for it. As in Llama's own code, it turns complex numbers in f32."""
    angles = torch.outer(t.positions.float(), t.inv_freq)[:, None]
    turns = torch.polar(torch.full_like(angles, p.gain), -angles if p.inverse else angles)
    start = 0 if p.placement == "head" else p.head_dim - p.rotary_dim
    part = t.y.copy_(t.x)[..., start : start + p.rotary_dim]
    a, b = part.chunk(2, -1) if p.pairing == "half" else (part[..., 0::2], part[..., 1::2])
    turned = torch.complex(a.float(), b.float()) * turns
    a.copy_(turned.real)
    b.copy_(turned.imag)


@op(accepts=either("has_mask", "has_sinks"))
def softmax(t, p):
    """For a wholly hidden row, softmax gives NaN. _safe_softmax, which PyTorch's attention calls, gives zeros."""
    scores = t.x if p.scale == 1 else t.x.float() * p.scale
    if p.has_mask:
        scores = scores + t.mask
    if p.has_sinks:
        scores = torch.cat([scores, t.sinks[:, None]], -1)
    t.y.copy_((torch._safe_softmax if p.has_mask else torch.softmax)(scores, -1)[:, : p.cols])


@op(accepts=either("has_weight", "has_bias"))
def layer_norm(t, p):
    t.y = F.layer_norm(t.x, [p.cols], t.weight, t.bias, p.eps)


@op
def add_rms_norm(t, p):
    t.sum = t.x + t.residual
    t.y = F.rms_norm(t.sum, [p.cols], t.weight, p.eps)


@op(precision=lambda p: mode.STEPWISE if p.has_weight else {})
def rms_norm(t, p):
    weight = None if t.weight is None else (p.weight_offset + t.weight).to(t.x.dtype)
    t.y = F.rms_norm(t.x, [p.cols], weight, p.eps)


@op(precision=mode.STEPWISE, supports=lambda p: p.eps_mode == "floor" or "normalize takes eps as a floor")
def l2_norm(t, p):
    t.y = F.normalize(t.x, dim=-1, eps=p.eps)


@op(precision=mode.STEPWISE)
def gated_norm(t, p):
    t.y = F.rms_norm(t.x, [p.cols], t.weight.to(t.x.dtype), p.eps) * F.silu(t.gate)


@op(precision=mode.STEPWISE)
def silu_mul(t, p):
    t.y = F.silu(t.gate) * t.up


@op(precision=mode.STEPWISE)
def clamped_swiglu(t, p):
    t.y = F.silu(t.gate.clamp(max=p.limit)) * t.up.clamp(-p.limit, p.limit)


GATES = {
    "silu": F.silu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "gelu_erf": F.gelu,
    "gelu_quick": lambda x: x * torch.sigmoid(1.702 * x),
    "relu": F.relu,
}
CURVES = {
    **GATES,
    **{name: getattr(F, name) for name in ("elu", "softplus", "hardsigmoid", "hardswish")},
    **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "exp", "neg", "abs", "sign")},
    "relu_squared": lambda x: F.relu(x).square(),
    "step": lambda x: torch.heaviside(x, x.new_zeros(())),
}


@op(
    accepts={"curve": [*GATES, "gpt_oss"], "halves": ["split", "interleaved"], "gate_half": ["first", "second"]},
    precision=mode.STEPWISE,
)
def glu(t, p):
    halves = t.x.chunk(2, -1) if p.halves == "split" else (t.x[:, 0::2], t.x[:, 1::2])
    gate, up = halves if p.gate_half == "first" else reversed(halves)
    if p.curve == "gpt_oss":
        gate = gate.clamp(max=p.limit)
        t.y = gate * torch.sigmoid(p.alpha * gate) * (up.clamp(-p.limit, p.limit) + 1)
    else:
        t.y = GATES[p.curve](gate) * up


@op(accepts={"curve": [*CURVES, "leaky_relu"]}, precision=lambda p: mode.STEPWISE if p.curve == "gelu_quick" else {})
def activation(t, p):
    t.y = F.leaky_relu(t.x, p.slope) if p.curve == "leaky_relu" else CURVES[p.curve](t.x)


@op(precision=lambda p: mode.STEPWISE if p.operation == "gate" else {})
def elementwise(t, p):
    t.y = t.a + t.b if p.operation == "add" else t.a * (t.b if p.operation == "multiply" else t.b.sigmoid())


@op
def argmax(t, p):
    t.index = t.x.argmax(-1)


@op(accepts={"ties": ["any"]})
def top_k(t, p):
    t.indices.fill_(-1)
    if t.lengths is None:
        t.indices[:, : min(p.k, p.cols)] = t.x.topk(min(p.k, p.cols)).indices
        return
    for row, length in enumerate(t.lengths.tolist()):
        chosen = t.x[row, :length].topk(min(p.k, length)).indices
        t.indices[row, : len(chosen)] = chosen


def writes(t, p):
    """Each cache, with its new rows as it stores them. PyTorch's indexed stores take FP8 only as bytes."""
    if p.cache_type not in fp8.FP8:
        return (t.cache_k, t.new_k), (t.cache_v, t.new_v)
    each = (t.cache_k, t.new_k, t.k_scale), (t.cache_v, t.new_v, t.v_scale)
    return [(to.view(torch.uint8), fp8.encode(new, scale, p.cache_type).view(torch.uint8)) for to, new, scale in each]


def append(t, p, axis):
    rows = torch.arange(p.cache_len, p.cache_len + p.new_tokens, device=mode.DEVICE) % p.capacity
    for cache, new in writes(t, p):
        cache.index_copy_(axis, rows, new)


@op(accepts={**CACHES, "ring": EITHER})
def kv_cache_append_head_major(t, p):
    append(t, p, 1)


@op(accepts={**CACHES, "ring": EITHER})
def kv_cache_append_token_major(t, p):
    append(t, p, 0)


@op(accepts={**CACHES, "batched": EITHER})
def paged_kv_write(t, p):
    for cache, new in writes(t, p):
        for own, table, past in attention.sequences(t, p, p.new_tokens):
            positions = past + torch.arange(own.stop - own.start, device=mode.DEVICE)
            cache.index_put_((table[positions // p.block_size], positions % p.block_size), new[own])


@op
def scatter_rows(t, p):
    wanted = t.targets >= 0
    t.cache.index_copy_(0, t.targets[wanted].long(), t.x[wanted])


@op(accepts={"from_type": FLOATS, "to_type": FLOATS})
def cast(t, p):
    t.y = t.x.to(t.y.dtype)


backend.serve()
