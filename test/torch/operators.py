"""One small reference for each kind of operator. Each is its own kernel, so a wrong rule fails twice over."""

import math

import torch
import torch.nn.functional as F
from opdiff_client import Backend, Input
from torch import nn

backend = Backend("operators")
X = {"x": ("rows", "cols")}
XY = {**X, "z": ("rows", "cols")}
POSITIVE = {"x": Input("rows", "cols", range=(0.01, math.inf))}
QKV = {"q": (2, "heads", "tokens", "dim"), "k": (2, "heads", "keys", "dim"), "v": (2, "heads", "keys", "dim")}
IDS = {**X, "ids": Input("count", below="rows")}
SLOTS = {**X, "slots": Input("count", below="rows", distinct=True), "new": ("count", "cols")}
TABLE = torch.linspace(-1, 1, 5000)


def check(inputs, **options):
    return lambda function: backend.check(function.__name__, function, function, inputs=inputs, **options)


@check(XY)
def arithmetic(x, z):
    return x + z, 2 - x, torch.sub(x, z, alpha=3), x * x * z, x / (z.abs() + 1), 1 / (1 + x**2), -(x**3), x**5, x**0


@check(POSITIVE)
def powers(x):
    return (
        x.sqrt(),
        x.rsqrt(),
        x**-2,
        x**1.5,
        0.5**x,
        x.log(),
        x.log2(),
        x.log10(),
        x.log1p(),
        (-x).exp2(),
        (-x).expm1(),
    )


@check(X)
def activations(x):
    names = "relu relu6 silu gelu sigmoid tanh softplus mish elu selu leaky_relu hardswish hardsigmoid hardtanh logsigmoid softsign"
    return (
        *(getattr(F, name)(x) for name in names.split()),
        F.gelu(x, approximate="tanh"),
        F.softplus(x, 2, 1),
        x.erf(),
        x.sin(),
        x.cos(),
    )


@check(XY)
def conditions(x, z):
    both = (x > z) & ~(x <= 0) | (z == 1) ^ (x != z)
    chosen = torch.where(both, x, 0.5), x.masked_fill(x >= z, -1.0), x.clamp(-1, 1), x.clamp(min=z), torch.max(x, z)
    return (
        *chosen,
        both,
        both.any(-1),
        both.all(0),
        both.sum(-1),
        x.tril(1),
        x.triu(-1),
        x.sign(),
        torch.lerp(x, z, 0.25),
    )


@check(X)
def casts(x):
    codes = (x * 20).round().clamp(-127, 127).to(torch.int8)
    wide = codes.int()
    whole = wide // 3, wide % 5, torch.div(wide, 4, rounding_mode="trunc"), wide >> 2, wide & 15
    return (
        codes,
        *whole,
        x.floor(),
        x.ceil(),
        x.long(),
        x.bfloat16().float(),
        x.clamp(-448, 448).to(torch.float8_e4m3fn),
        x.double(),
    )


@check({"x": ("a", "b", "c")})
def reductions(x):
    plain = (
        x.sum(),
        x.sum((0, 2)),
        x.mean(1, keepdim=True),
        x.amax(-1),
        x.min(1).values,
        x.max(),
        x.logsumexp(0),
        x.cumsum(1),
    )
    return (
        *plain,
        x.var(-1, unbiased=False),
        x.norm(dim=-1),
        x.norm(1, 1),
        x.softmax(1),
        F.log_softmax(x, -1),
        F.normalize(x, dim=-1),
    )


@check({**X, "w": ("cols",), "b": ("cols",)})
def norms(x, w, b):
    cols = x.shape[-1:]
    return (
        F.layer_norm(x, cols, w, b),
        F.layer_norm(x, x.shape),
        F.rms_norm(x, cols, w),
        F.rms_norm(x, cols, eps=1e-3),
        x.std(-1),
    )


@check({"x": ("batch", "rows", "cols"), "w": ("outs", "cols"), "b": ("outs",)})
def products(x, w, b):
    linear = F.linear(x, w, b), x @ w.T, w @ x[0, 0], b @ w, w[0] @ w[0], torch.addmm(b, x[0], w.t(), beta=2, alpha=0.5)
    return (
        *linear,
        torch.bmm(x, x.mT),
        torch.einsum("brc,oc->orb", x, w),
        torch.einsum("brc,oc,o->br", x, w, b),
        torch.outer(b, w[0]),
    )


@check({**QKV, "bias": ("tokens", "keys"), "mask": Input("tokens", "keys", dtype=torch.bool)})
def attention(q, k, v, bias, mask):
    attend = F.scaled_dot_product_attention
    merged = attend(q, k, v, is_causal=True).transpose(1, 2).reshape(2, q.shape[2], -1)
    return (
        merged,
        attend(q, k, v, bias, scale=0.1),
        attend(q, k, v, mask),
        attend(q, k[:, :1], v[:, :1], enable_gqa=True),
    )


@check({"q": ("heads", "tokens", "dim"), "k": ("kv_heads", "keys", "dim")})
def grouped_scores(q, k):
    return q @ k.repeat_interleave(q.shape[0] // k.shape[0], 0).mT


@check(X)
def views(x):
    a, b = x.chunk(2, -1)
    pairs = torch.stack((-x[:, 1::2], x[:, ::2]), -1).flatten(-2)
    moved = (
        x.flip(0),
        x.roll(1, -1),
        x.repeat(2, 1, 2),
        F.pad(x, (2, -1, 0, 1), value=3.0),
        x.T.contiguous(),
        x.diagonal(),
    )
    return (
        a * b,
        F.glu(x),
        pairs,
        torch.cat((b, x[:, :0], a), 1),
        *moved,
        (x.T * 2).T.view(-1),
        x[None, -1, :, None].expand(2, -1, 3),
    )


@check({**IDS, "picks": Input("rows", 2, below="cols")})
def indexing(x, ids, picks):
    rows = torch.arange(len(x))
    read = (
        x[ids],
        F.embedding(ids, x),
        x.index_select(0, ids),
        x.gather(1, picks),
        x[rows, picks[:, 0]],
        x[-1 - ids, None, :1],
    )
    made = F.one_hot(ids, len(x)), F.cross_entropy(x, picks[:, 0], reduction="none"), x.scatter(1, picks, 0.0)
    return *read, *made, x.index_add(0, ids, x[ids]), x.scatter_add(1, picks, x[:, :1].expand(-1, 2))


@check(SLOTS)
def cache_write(x, slots, new):
    copy = x.index_copy(0, slots, new)
    x[slots] = new
    return copy


@check(XY)
def in_place(x, z):
    y = torch.empty_like(x)
    y[:, ::2] = x[:, ::2]
    y[:, 1::2] = z[:, 1::2]
    first = y[0]
    y.mul_(2).t().add_(1)
    y[y < 0] = 0
    z += x
    F.silu(x[-1], inplace=True)
    torch.mul(y, 3, out=y)
    return y, first.unsqueeze_(0), z


@check({"x": ("tokens", "dim"), "scale": (), "positions": Input("tokens", range=(0, 4096), dtype=torch.int32)})
def constants(x, scale, positions):
    frequencies = 1.0 / 10000 ** (torch.arange(0, x.shape[1], 2).float() / x.shape[1])
    angles = (frequencies[:, None] @ positions[None].float()).T
    return x[:, ::2] * angles.cos() * scale + torch.tensor([0.5]), x + TABLE[: x.shape[1]], x + torch.eye(*x.shape)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(12)
        self.conv = nn.Conv1d(12, 12, 3, padding=2, groups=12)
        self.mlp = nn.Sequential(nn.Linear(12, 20), nn.Dropout(), nn.Linear(20, 12, bias=False))
        self.register_buffer("gain", torch.rand(12, generator=torch.Generator().manual_seed(0)))

    def forward(self, x):
        mixed = self.conv(self.norm(x).mT)[..., : x.shape[1]].mT
        return {"mixed": mixed, "y": x + self.mlp(mixed) * self.gain}


block = Block().eval()
backend.check("module", block, block, inputs={"x": ("batch", "tokens", "cols")})
backend.serve()
