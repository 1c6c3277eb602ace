"""Tensors that hold steps of a formula in place of numbers."""

from __future__ import annotations

import math
from typing import Iterable, NoReturn, Sequence, Union

import torch
from torch import Tensor

from .inputs import FLOAT_TYPES

Term = Union[Tensor, float]
Shape = Sequence[int]

MOVING = ("view", "cat", "indexSelect", "scatter")


class Untraceable(Exception):
    """The reference does what no formula can. The message is the reason, or the way out."""


class Impossible(Exception):
    """No case can be made of these sizes."""


class Step:
    """One operation of the formula, as docs/wire.md lists them."""

    def __init__(self, op: str, args: Sequence[Step], shape: Shape, **options: object) -> None:
        self.op = op
        self.args = args
        self.shape = tuple(shape)
        self.options = options

    def hold_in(self, dtype: torch.dtype) -> None:
        """Notes that the reference itself keeps this result in 16 bits, so that a kernel may too."""
        if "held" in self.options or "integer" in self.options:
            return
        self.options["held"] = FLOAT_TYPES[dtype]
        for arg in self.args if self.op in MOVING else ():
            arg.hold_in(dtype)


class Memory:
    """What a tensor shares with its views. An update in place gives it another step."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.count = math.prod(step.shape)
        self.is_captured = False
        # Only while the trace is checked: what PyTorch itself computes.
        self.values: Tensor | None = None


class Traced(Tensor):
    """It has sizes and strides like any tensor, so PyTorch's own rules decide what is a view of what."""

    memory: Memory
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, *args: object, **kwargs: object) -> NoReturn:  # type: ignore[override]
        raise RuntimeError("the reference kept a tensor from one call for the next: make it outside the function")

    def __repr__(self, *, tensor_contents: object = None) -> str:  # type: ignore[override]
        return f"traced({list(self.shape)}, {self.dtype})"


def traced(
    memory: Memory, dtype: torch.dtype, shape: Shape, strides: Shape | None = None, offset: int | None = None
) -> Traced:
    cpu = torch.device("cpu")
    tensor: Traced = Tensor._make_wrapper_subclass(Traced, shape, strides, offset, dtype=dtype, device=cpu)
    tensor.memory = memory
    return tensor


def holding(step: Step, dtype: torch.dtype) -> Traced:
    return traced(Memory(step), dtype, step.shape)


def memory_of(tensor: Tensor) -> Memory:
    assert isinstance(tensor, Traced)
    return tensor.memory


def view_of(step: Step, shape: Shape, strides: Shape, offset: int) -> Step:
    return Step("view", [step], shape, sizes=list(shape), strides=list(strides), offset=offset)


def step_of(term: Term) -> Step:
    if not isinstance(term, Tensor):
        # JSON has no infinity.
        return Step("number", [], (), value=float(term) if math.isfinite(term) else str(float(term)))
    step = memory_of(term).step
    if term.shape == step.shape and term.is_contiguous():
        return step
    return view_of(step, term.shape, term.stride(), int(term.storage_offset()))


def emit(op: str, terms: Iterable[Term], shape: Shape, dtype: torch.dtype, **options: object) -> Traced:
    if dtype.is_complex:
        raise Untraceable("write complex numbers as pairs of reals")
    if not dtype.is_floating_point:
        options["integer"] = True
    return holding(Step(op, [step_of(term) for term in terms], shape, **options), dtype)


def common_shape(*shapes: Shape) -> list[int]:
    """torch.broadcast_shapes, which takes longer than the rest of a trace."""
    common = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(common) - len(shape)):
            if size != 1 and common[axis] not in (1, size):
                raise ValueError(f"{shapes} do not broadcast")
            common[axis] = common[axis] if size == 1 else size
    return common


def common_type(a: Term, b: Term) -> torch.dtype:
    with torch._C._DisableTorchDispatch():
        return torch.result_type(a, b)  # type: ignore[arg-type]


def pointwise(op: str, *terms: Term, dtype: torch.dtype | None = None) -> Traced:
    """Without `dtype`, the result has the common type of the last two terms."""
    shape = common_shape((), *(term.shape for term in terms if isinstance(term, Tensor)))
    return emit(op, terms, shape, dtype or common_type(terms[-1], terms[-2:][0]))


def as_float(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def retyped(x: Tensor, dtype: torch.dtype) -> Traced:
    """A copy of the same numbers under another type. A transposed tensor stays one, as in PyTorch."""
    memory = memory_of(x)
    if x.numel() == memory.count and 0 not in x.stride():
        return traced(Memory(memory.step), dtype, x.shape, x.stride())
    return holding(step_of(x), dtype)


def scatter(x: Tensor, axis: int, index: Tensor, source: Tensor) -> Traced:
    """`x` with the slices of `source` at the places that the one axis of `index` names."""
    return emit("scatter", [x, index, source], x.shape, x.dtype, axis=axis)


def write(target: Tensor, value: Tensor) -> None:
    """Stores a value of the target's shape in its memory, where all its views see it."""
    memory = memory_of(target)
    if memory.is_captured:
        raise Untraceable("it changes a tensor that outlives the call: make that an input")
    if target.numel() == memory.count and 0 not in target.stride():
        memory.step = step_of(value.permute(sorted(range(target.ndim), key=lambda axis: -target.stride()[axis])))
    elif target.numel() > 0:
        places = torch.arange(memory.count).as_strided(target.shape, target.stride(), target.storage_offset())
        before = holding(memory.step, target.dtype)
        memory.step = step_of(scatter(before.view(-1), 0, places.reshape(-1), value.reshape(-1)).view(before.shape))
