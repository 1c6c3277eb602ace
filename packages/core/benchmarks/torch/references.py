"""Twenty references, as kernel authors write them. `slip` names a mistake that a wrong kernel makes."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from opdiff_client import Input
from torch import Tensor, nn

Function = TypeVar("Function", bound=Callable[..., object])
ROW, COL = ("rows", "cols"), ("cols",)
HEADS = {"q": ("heads", "tokens", "dim"), "k": ("heads", "keys", "dim"), "v": ("heads", "keys", "dim")}


class Problem(NamedTuple):
    reference: Callable[..., object]
    inputs: dict[str, object]
    sizes: dict[str, list[int]] | None
    slips: list[str]


PROBLEMS: dict[str, Problem] = {}


def problem(slips: str, sizes: dict[str, list[int]] | None = None, **inputs: object) -> Callable[[Function], Function]:
    def register(reference: Function) -> Function:
        PROBLEMS[reference.__name__] = Problem(reference, inputs, sizes, slips.split())
        return reference

    return register


def normalized(x: Tensor, slip: str) -> Tensor:
    squares = x.pow(2).mean(-1, keepdim=True)
    if slip == "eps_outside":
        return x / (squares.sqrt() + 1e-6)
    return x * torch.rsqrt(squares + {"eps_dropped": 0, "eps_larger": 1e-5}.get(slip, 1e-6))


@problem("eps_outside eps_dropped eps_larger", x=ROW, weight=COL)
def rms(x: Tensor, weight: Tensor, slip: str = "") -> Tensor:
    return weight * normalized(x.float(), slip).to(x.dtype)


@problem("eps_larger residual_dropped", {"cols": [1024, 4096]}, x=ROW, residual=ROW, weight=COL)
def fused_norm(x: Tensor, residual: Tensor, weight: Tensor, slip: str = "") -> tuple[Tensor, Tensor]:
    """It never leaves the tensors' type."""
    total = x + residual
    return normalized(x if slip == "residual_dropped" else total, slip) * (1 + weight), total


@problem("bias_dropped unbiased", x=ROW, weight=COL, bias=COL)
def layer(x: Tensor, weight: Tensor, bias: Tensor, slip: str = "") -> Tensor:
    if slip == "unbiased":
        return (x - x.mean(-1, True)) * (x.var(-1, keepdim=True) + 1e-5).rsqrt() * weight + bias
    return F.layer_norm(x, x.shape[-1:], weight, None if slip == "bias_dropped" else bias)


@problem("gate_first", x=("rows", "heads", "dim"), gate=("rows", "heads", "dim"), weight=("dim",))
def gated_head_norm(x: Tensor, gate: Tensor, weight: Tensor, slip: str = "") -> Tensor:
    if slip == "gate_first":
        return F.rms_norm(x * F.silu(gate), x.shape[-1:], weight, 1e-6)
    return F.rms_norm(x, x.shape[-1:], weight, 1e-6) * F.silu(gate)


@problem("no_maximum", x=ROW)
def scaled_softmax(x: Tensor, slip: str = "") -> Tensor:
    return (x * 0.7).exp() / (x * 0.7).exp().sum(-1, True) if slip == "no_maximum" else torch.softmax(x * 0.7, -1)


@problem("log_of_softmax", x=ROW)
def log_softmax(x: Tensor, slip: str = "") -> Tensor:
    return x.softmax(-1).log() if slip == "log_of_softmax" else F.log_softmax(x, -1)


@problem("next_target", logits=("rows", "vocab"), targets=Input("rows", below="vocab"))
def cross_entropy(logits: Tensor, targets: Tensor, slip: str = "") -> Tensor:
    return F.cross_entropy(logits.float(), targets.roll(1) if slip == "next_target" else targets, reduction="none")


@problem("swapped sigmoid", x=ROW)
def swiglu(x: Tensor, slip: str = "") -> Tensor:
    gate, up = x.chunk(2, -1)[:: -1 if slip == "swapped" else 1]
    return (gate.sigmoid() if slip == "sigmoid" else F.silu(gate)) * up


@problem("quick_gelu bias_last", x=ROW, bias=COL)
def bias_gelu(x: Tensor, bias: Tensor, slip: str = "") -> Tensor:
    if slip == "quick_gelu":
        return (x + bias) * torch.sigmoid(1.702 * (x + bias))
    return F.gelu(x, approximate="tanh") + bias if slip == "bias_last" else F.gelu(x + bias, approximate="tanh")


@problem("bias_dropped relu", x=ROW, w=("outs", "cols"), bias=("outs",))
def linear_gelu(x: Tensor, w: Tensor, bias: Tensor, slip: str = "") -> Tensor:
    return (F.relu if slip == "relu" else F.gelu)(F.linear(x, w, None if slip == "bias_dropped" else bias))


@problem("first_batch", {"inner": [64, 512]}, a=("batch", "rows", "inner"), b=("batch", "inner", "cols"))
def batched_product(a: Tensor, b: Tensor, slip: str = "") -> Tensor:
    return torch.einsum("bik,bkj->bij", a, b[:1].expand_as(b) if slip == "first_batch" else b)


@problem("swapped gelu", x=ROW, gate=("hidden", "cols"), up=("hidden", "cols"), down=("cols", "hidden"))
def gated_mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor, slip: str = "") -> Tensor:
    gate, up = (up, gate) if slip == "swapped" else (gate, up)
    return F.linear((F.gelu if slip == "gelu" else F.silu)(F.linear(x, gate)) * F.linear(x, up), down)


@problem("sees_next blind_to_self", {"dim": [64, 128]}, **dict.fromkeys("qkv", (1, "heads", "tokens", "dim")))
def causal_attention(q: Tensor, k: Tensor, v: Tensor, slip: str = "") -> Tensor:
    if not slip:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)
    places = torch.arange(q.shape[-2], device=q.device)
    last = places + 1 if slip == "sees_next" else (places - 1).clamp(min=0)
    return F.scaled_dot_product_attention(q, k, v, places <= last[:, None])


@problem("no_cap cap_before_scale", **HEADS)
def capped_attention(q: Tensor, k: Tensor, v: Tensor, slip: str = "") -> Tensor:
    scale = q.shape[-1] ** -0.5
    scores = torch.einsum("htd,hkd->htk", q, k) * (1 if slip == "cap_before_scale" else scale)
    capped = scores if slip == "no_cap" else 30 * torch.tanh(scores / 30)
    weights = torch.softmax(capped * (scale if slip == "cap_before_scale" else 1), -1, dtype=torch.float32)
    return weights.to(v.dtype) @ v


@problem(
    "heads_tiled length_ignored",
    {"dim": [64]},
    q=("heads", "dim"),
    k=("keys", "kv_heads", "dim"),
    v=("keys", "kv_heads", "dim"),
    last=Input(1, below="keys"),
)
def grouped_decode(q: Tensor, k: Tensor, v: Tensor, last: Tensor, slip: str = "") -> Tensor:
    group = q.shape[0] // k.shape[1]
    k, v = (x.repeat(1, group, 1) if slip == "heads_tiled" else x.repeat_interleave(group, 1) for x in (k, v))
    scores = torch.einsum("hd,khd->hk", q, k) / math.sqrt(q.shape[-1])
    if slip != "length_ignored":
        scores = scores.masked_fill(torch.arange(len(k), device=q.device) > last, -math.inf)
    return torch.einsum("hk,khd->hd", scores.softmax(-1), v)


@problem(
    "other_way next_position",
    x=("tokens", "heads", "dim"),
    positions=Input("tokens", range=(0, 8191), dtype=torch.int64),
)
def rotary(x: Tensor, positions: Tensor, slip: str = "") -> Tensor:
    frequencies = 1.0 / 10000 ** (torch.arange(0, x.shape[-1], 2, device=x.device).float() / x.shape[-1])
    angles = torch.outer(positions.float() + (slip == "next_position"), frequencies).repeat(1, 2)[:, None]
    first, second = x.chunk(2, -1)
    turned = torch.cat((second, -first) if slip == "other_way" else (-second, first), -1)
    return x * angles.cos().to(x.dtype) + turned * angles.sin().to(x.dtype)


@problem("sigmoid", x=ROW, router=("experts", "cols"), outputs=("rows", "experts", "width"))
def mixture(x: Tensor, router: Tensor, outputs: Tensor, slip: str = "") -> Tensor:
    logits = x @ router.T
    return ((logits.sigmoid() if slip == "sigmoid" else logits.softmax(-1))[..., None] * outputs).sum(1)


@problem(
    "unmasked",
    table=("vocab", "cols"),
    ids=Input("rows", "tokens", below="vocab"),
    mask=Input("rows", "tokens", dtype=torch.bool),
)
def pooled_embedding(table: Tensor, ids: Tensor, mask: Tensor, slip: str = "") -> Tensor:
    rows = table[ids] if slip == "unmasked" else torch.where(mask[..., None], table[ids], 0)
    return rows.sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


@problem("next_slot", cache=("slots", "cols"), new=ROW, weight=COL, at=Input("rows", below="slots", distinct=True))
def norm_into_cache(cache: Tensor, new: Tensor, weight: Tensor, at: Tensor, slip: str = "") -> None:
    cache[(at + 1) % len(cache) if slip == "next_slot" else at] = (
        normalized(new.float(), slip).to(new.dtype).mul_(weight)
    )


class FeedForward(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(96), nn.Linear(96, 256), nn.Linear(256, 96)

    def forward(self, x: Tensor, slip: str = "") -> Tensor:
        y: Tensor = self.down(F.gelu(self.up(self.norm(x))))
        return y if slip == "no_residual" else x + y


PROBLEMS["feed_forward"] = Problem(FeedForward(), {"x": ROW}, None, ["no_residual"])
