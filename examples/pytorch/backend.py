"""PyTorch's own kernels: opdiff run --backend 'exec:python examples/pytorch/backend.py --device cpu --mode f32'"""

import functools
from types import SimpleNamespace

from opdiff_client import Backend

import torch
import torch.nn.functional as F

import attention
import mode

FLOATS = ["f32", "f16", "bf16"]
TYPES = {name: [mode.STORAGE] for name in ("w_type", "act_type", "cache_type")}
backend = Backend(
    f"pytorch-{mode.DEVICE}-{mode.MODE}",
    adapter=mode.ADAPTER,
    gpu=mode.ON_GPU,
    accepts={**TYPES, "strided": [False, True], "cache_layout": ["head_major", "token_major"]},
)


def op(kernel=None, **declarations):
    """Like `backend.op`, for a kernel on torch tensors. It writes into an output, or replaces it."""
    if kernel is None:
        return functools.partial(op, **declarations)

    @backend.op(name=kernel.__name__, **declarations)
    def run(arrays, params):
        given = vars(arrays).items()
        tensors = SimpleNamespace(**{name: None if array is None else mode.to_torch(array) for name, array in given})
        kernel(tensors, params)
        for name, array in given:
            if array is not None and array.flags.writeable:
                array[...] = mode.to_numpy(getattr(tensors, name))


def attention_limits(p: SimpleNamespace) -> bool | str:
    if mode.ON_GPU and mode.MODE == "bf16" and p.heads > 65535:
        return "CUDA refuses to launch it for more than 65,535 heads"
    return p.tokens <= 8192 or "the mask would be too large"


for kernel in attention.attention, attention.paged_attention:
    op(kernel, precision=mode.ATTENTION, supports=attention_limits)
op(attention.sparse_attention, precision=mode.ATTENTION)


@op(precision=mode.PRODUCTS)
def matvec(t, p):
    t.y = F.linear(t.x, t.w)


@op(precision=mode.PRODUCTS)
def matmul(t, p):
    t.y = F.linear(t.x, t.w)


@op(precision=mode.PRODUCTS)
def grouped_matmul(t, p):
    t.y = torch.bmm(t.x.transpose(0, 1), t.w.mT).transpose(0, 1)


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


@op
def softmax(t, p):
    t.y.copy_(torch.softmax(t.x if p.scale == 1 else t.x.float() * p.scale, -1))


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


@op
def activation(t, p):
    t.y = F.silu(t.x) if p.curve == "silu" else F.gelu(t.x, approximate="tanh" if p.curve == "gelu_tanh" else "none")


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


def new_positions(p):
    return torch.arange(p.cache_len, p.cache_len + p.new_tokens, device=mode.DEVICE)


@op
def kv_cache_append_head_major(t, p):
    t.cache_k.index_copy_(1, new_positions(p), t.new_k)
    t.cache_v.index_copy_(1, new_positions(p), t.new_v)


@op
def kv_cache_append_token_major(t, p):
    t.cache_k.index_copy_(0, new_positions(p), t.new_k)
    t.cache_v.index_copy_(0, new_positions(p), t.new_v)


@op
def paged_kv_write(t, p):
    positions = new_positions(p)
    slots = t.block_table[positions // p.block_size], positions % p.block_size
    t.cache_k.index_put_(slots, t.new_k)
    t.cache_v.index_put_(slots, t.new_v)


@op
def scatter_rows(t, p):
    wanted = t.targets >= 0
    t.cache.index_copy_(0, t.targets[wanted].long(), t.x[wanted])


@op(accepts={"from_type": FLOATS, "to_type": FLOATS})
def cast(t, p):
    t.y = t.x.to(t.y.dtype)


backend.serve()
