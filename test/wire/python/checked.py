"""Kernels of every form that `check` takes, and of every mistake that it must name."""

import ctypes
import functools

import torch
from opdiff_client import Backend, Input
from torch import Tensor, nn

backend = Backend("checked")
MATRIX = {"x": ("rows", "cols")}


def stray(tensor: Tensor, element: int, count: int = 1) -> Tensor:
    """Stores zeros from this element on, as a kernel without a mask does."""
    ctypes.memset(tensor.data_ptr() + element * tensor.itemsize, 0, count * tensor.itemsize)
    return tensor


def overrun(tensor: Tensor, count: int = 1) -> Tensor:
    return stray(tensor, tensor.numel(), count)


def double(x: Tensor) -> Tensor:
    return x * 2


def scaled(x: Tensor, factor: float = 2, *, out: Tensor | None = None) -> None:
    assert out is not None
    torch.mul(x, factor, out=out)


def grown(x: Tensor) -> Tensor:
    return x.new_empty(1).resize_(x.shape).copy_(x * 2)


def dropped_scratch(x: Tensor) -> Tensor:
    overrun(torch.zeros(7))  # the scratch tensor
    for _ in range(300):
        x = x + 0
    return x * 2


def last_unwritten(x: Tensor) -> Tensor:
    # What the allocator may hand out again.
    x * 2
    y = torch.empty_like(x)
    y.view(-1)[:-1] = x.view(-1)[:-1] * 2
    return y


@torch.library.custom_op("checked::overrun", mutates_args=())
def custom_overrun(x: Tensor) -> Tensor:
    return overrun(torch.empty_like(x).copy_(x * 2))


backend.check(
    "double",
    {
        "returns": double,
        "fills": lambda x, y: y.copy_(x * 2),
        "out": scaled,
        "default": lambda x, y=2: x * y,
        "partial": functools.partial(torch.mul, other=2),
        "dict": lambda x: {"y": x * 2},
        "grown": grown,
        "own storage": lambda x: (x * 2).as_strided(x.shape, x.stride(), 0),
        "given overrun": lambda x, y: overrun(y.copy_(x * 2)),
        "returned overrun": lambda x: overrun(torch.empty_like(x).copy_(x * 2)),
        "strided overrun": lambda x: (y := x.clone().mul_(2), y.as_strided([1], [1], y.numel()).zero_())[0],
        "inference overrun": torch.inference_mode()(lambda x: overrun((x.double() * 2).float())),
        "step overrun": lambda x: overrun(x * 2),
        "custom op overrun": lambda x: custom_overrun(x),
        "tile overrun": lambda x: overrun(x.clone().mul_(2), 127 * x.shape[1]),
        "underrun": lambda x: stray(x * 2, -1),
        "far": lambda x: stray(x * 2, 20_000),
        "given far": lambda x, y: stray(y.copy_(x * 2), 20_000),
        "scratch": dropped_scratch,
        "unwritten": last_unwritten,
        "input": lambda x: x.mul_(2),
        "shape": lambda x: x[:1] * 2,
        "dtype": lambda x: x.double() * 2,
        "count": lambda x: (x * 2, x),
        "nothing": lambda x: None,
    },
    double,
    inputs=MATRIX,
)


def pick(x: Tensor, ids: Tensor, keep: Tensor) -> Tensor:
    assert (ids.dtype, keep.dtype) == (torch.int64, torch.bool)
    return torch.where(keep, x[ids], 0)


backend.check(
    "pick",
    {
        "honest": pick,
        "ids changed": lambda x, ids, keep: (pick(x, ids, keep), ids.add_(2**32))[0],
        "mask overrun": lambda x, ids, keep: pick(x, ids, overrun(keep)),
    },
    pick,
    inputs={**MATRIX, "ids": Input(2, below="rows"), "keep": Input("cols", dtype=torch.bool)},
    dtype=torch.bfloat16,
)


def accumulate(x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    return residual.add_(x).sum(), residual


backend.check(
    "accumulate",
    {
        "honest": accumulate,
        "only the sum": lambda x, residual: accumulate(x, residual)[0],
        "not in place": lambda x, residual: accumulate(x, residual.clone()),
    },
    accumulate,
    inputs={**MATRIX, "residual": MATRIX["x"]},
)

linear = nn.Linear(5, 4)
backend.check(
    "linear",
    {
        "itself": linear,
        "closure": lambda x: x @ linear.weight.T + linear.bias,
        "by name": nn.Linear(5, 4),
        "by order": nn.Sequential(nn.Linear(5, 4)),
        "weights": lambda x, w, b: x @ w.T + b,
        "weights and output": lambda x, w, b, y: y.copy_(x @ w.T + b),
    },
    linear,
    inputs={"x": ("rows", 5)},
    dtype=torch.float16,
)

backend.check("elsewhere", double, double, inputs=MATRIX, device="cuda:99")


def lose_device(x: Tensor) -> None:
    """As after an illegal address, when each later call to CUDA fails."""

    def synchronize() -> None:
        raise RuntimeError("CUDA error: an illegal memory access was encountered\nAdvice on debugging")

    torch.cpu.synchronize = synchronize


backend.check("sticky", lose_device, double, inputs=MATRIX)


@backend.op(device="cpu", accepts={"act_type": ["bf16"], "in_place": [True]})
def activation(t, p):
    assert t.y.dtype == torch.bfloat16 and t.y.data_ptr() == t.x.data_ptr()
    t.y = nn.functional.silu(t.x.float())


@backend.op(kernel="packed", device="cpu", accepts={"strided": [True]}, pack=lambda w, p: w.T.contiguous())
def matvec(t, p):
    assert t.w.stride(0) > p.cols
    t.y = t.x @ t.packed


@backend.op(name="matvec", kernel="assigned overrun", device="cpu", accepts={"strided": [True]})
def matvec_overrun(t, p):
    t.y = overrun(t.w @ t.x)


backend.serve()
