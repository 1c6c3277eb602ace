"""Runs a PyTorch function on tensors that hold steps, by catching each operator on its way to a kernel."""

from __future__ import annotations

import os
import traceback
from contextlib import contextmanager
from typing import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from . import rules_moves, rules_pointwise, rules_sums  # noqa: F401
from .inputs import FLOAT_TYPES
from .rules import RULES
from .steps import Impossible, Step, Traced, Untraceable, holding, memory_of, traced, write

Options = dict[str, object]

CHOOSES = "which elements it picks may change with a rounding. Give the indices as an input"
READS_VALUES = "a formula cannot branch on values, or take its shapes from them: use torch.where"
REASONS = {
    **dict.fromkeys("topk sort argsort argmax argmin kthvalue median mode".split(), CHOOSES),
    **dict.fromkeys("_local_scalar_dense equal nonzero masked_select _unique2 bincount".split(), READS_VALUES),
}
# PyTorch makes these of other operators, but that would hide what a bound or a probe looks for.
KEPT_WHOLE = ("matmul", "linear", "layer_norm", "scaled_dot_product_attention", "one_hot", "log_sigmoid")
NO_RULE = "write it with the operators that docs/torch.md lists"
LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))


def users_line(frames: Sequence[traceback.FrameSummary]) -> str:
    """The innermost line that is neither PyTorch's, nor ours, nor another installed library's."""
    outside = [each for each in frames if not each.filename.startswith((*LIBRARIES, "<"))]
    outside = [each for each in outside if "opdiff_client" not in each.filename]
    own = [each for each in outside if "-packages" not in each.filename] or outside
    return f" at {os.path.relpath(own[-1].filename)}:{own[-1].lineno}" if own else ""


class NotTraced(Exception):
    """An `Untraceable`, with the operator and the user's line."""


def mapped(change: Callable[[object], object], value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [mapped(change, each) for each in value]
    return {key: mapped(change, each) for key, each in value.items()} if isinstance(value, dict) else change(value)


def call(op: OpOverload, change: Callable[[object], object], args: Sequence[object], options: Options) -> object:
    """PyTorch's own operator, on changed arguments."""
    with torch._C._DisableTorchDispatch():
        return op(
            *(mapped(change, arg) for arg in args), **{key: mapped(change, each) for key, each in options.items()}
        )


def tensors_in(result: object) -> list[Tensor]:
    return [each for each in (result if isinstance(result, (list, tuple)) else [result]) if isinstance(each, Tensor)]


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else dtype


def values_of(tensor: Tensor) -> Tensor:
    """What PyTorch has computed for a traced tensor."""
    memory = memory_of(tensor)
    with torch._C._DisableTorchDispatch():
        if memory.values is None:
            memory.values = torch.empty(memory.count, dtype=wide(tensor.dtype))
        return memory.values.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def in_float64(value: object) -> object:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if isinstance(value, torch.dtype) and value in FLOAT_TYPES:
        return torch.float64
    return values_of(value) if isinstance(value, Tensor) else value


def blank(value: object) -> object:
    return torch.zeros(value.shape, dtype=value.dtype) if isinstance(value, Tensor) else value


def on_meta(value: object) -> object:
    if not isinstance(value, Traced):
        return value
    whole = torch.empty(value.memory.count, dtype=value.dtype, device="meta")
    return whole.as_strided(value.shape, value.stride(), value.storage_offset())


@contextmanager
def without_autograd() -> Iterator[None]:
    """Operators then come whole, and a view of a captured tensor is not tied to its base."""
    views = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)
    with torch.inference_mode(), torch._C._ExcludeDispatchKeyGuard(views):
        yield


class Tracer(TorchDispatchMode):
    """With `computes`, PyTorch also runs each operator itself, in float64."""

    def __init__(self, constants: dict[int, Step], computes: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.constants = constants
        self.computes = computes
        # The operators under way, from the user's inward, and how many of them we are spelling out ourselves.
        self.calls: list[OpOverload] = []
        self.depth = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first operator imports the compiler, which takes seconds."""
        return False

    def __torch_dispatch__(
        self, op: OpOverload, _: object, args: Sequence[object] = (), options: Options | None = None
    ) -> object:
        self.calls.append(op)
        try:
            with self:
                return self.trace(op, args, options or {})
        except Untraceable as reason:
            name = self.calls[0].overloadpacket.__name__
            raise NotTraced(f"{name}{users_line(traceback.extract_stack())} cannot be traced: {reason}") from None
        finally:
            self.calls.pop()

    def constant(self, value: object, is_fresh: bool = False) -> object:
        """A tensor that the reference has captured, or has made of a list."""
        if not isinstance(value, Tensor) or isinstance(value, Traced):
            return value
        if value.is_complex():
            raise Untraceable("write complex numbers as pairs of reals")
        step = Step("constant", [], value.shape, tensor=value)
        tensor = holding(step if is_fresh else self.constants.setdefault(id(value), step), value.dtype)
        tensor.memory.is_captured = not is_fresh
        if self.computes:
            with torch._C._DisableTorchDispatch():
                values_of(tensor).copy_(value.detach())
        return tensor

    def trace(self, op: OpOverload, given: Sequence[object], options: Options) -> object:
        name = op.overloadpacket.__name__
        if name == "lift_fresh":
            return self.constant(given[0], is_fresh=True)
        if name in ("item", "is_nonzero") and not isinstance(given[0], Traced):
            return call(op, lambda value: value, given, options)
        args = [mapped(self.constant, arg) for arg in given]
        if name not in KEPT_WHOLE and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            return op.decompose(*args, **options)
        if name in ("promote_types", "_assert_tensor_metadata"):
            return call(op, on_meta, args, options)
        if (op.is_view and op.namespace == "aten") or name == "_unsafe_view" or torch.Tag.inplace_view in op.tags:
            return self.view(op, args, options)
        result = self.checked(op, args, options)
        if self.depth == 0:
            self.finish(op, args, options, result)
        return result

    def view(self, op: OpOverload, args: Sequence[object], options: Options) -> object:
        x = args[0]
        assert isinstance(x, Tensor)
        if op is torch.ops.aten.view.dtype:
            raise Untraceable("a formula has numbers, and not their bits")
        if op is torch.ops.aten.view.default and not x.is_contiguous():
            try:
                call(op, on_meta, args, options)
            except RuntimeError:
                # Our results are all dense, where PyTorch's follow the layout of their arguments.
                return op(x.contiguous(), *args[1:])
        result = call(op, on_meta, args, options)
        if any(each.dtype != x.dtype for each in tensors_in(result)):
            raise Untraceable("write complex numbers as pairs of reals")
        if torch.Tag.inplace_view in op.tags:
            return call(op, lambda value: value, args, options)
        layouts = [(each.shape, each.stride(), int(each.storage_offset())) for each in tensors_in(result)]
        views = [traced(memory_of(x), x.dtype, *layout) for layout in layouts]
        return views[0] if isinstance(result, Tensor) else views

    def checked(self, op: OpOverload, args: Sequence[object], options: Options) -> object:
        """Sizes are impossible only if PyTorch says so too: a gap in our rules must not cost a case."""
        self.depth += 1
        try:
            return self.lower(op, args, options)
        except (Untraceable, NotTraced, Impossible):
            raise
        except Exception as error:
            if self.depth > 1:
                raise
            call(op, blank, args, options)
            raise Untraceable(f"its rule fails on these arguments ({error}): {NO_RULE}") from error
        finally:
            self.depth -= 1

    def lower(self, op: OpOverload, args: Sequence[object], options: Options) -> object:
        name = op.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in op.tags and name not in RULES:
            raise Untraceable("it is random: give the random numbers as an input, or call the module's eval()")
        target = options.get("out", args[0] if name.endswith("_") and not name.endswith("__") else None)
        if isinstance(target, Tensor):
            others = {key: value for key, value in options.items() if key != "out"}
            write(target, rules_moves.copy(target, getattr(torch.ops.aten, name.rstrip("_"))(*args, **others)))
            return target
        if op.namespace == "prims":
            return op.prim_impl(*args, **options)  # type: ignore[attr-defined]
        if name in RULES and op.namespace == "aten":
            return RULES[name](*args, **options)
        if name in REASONS or op not in decomposition_table or op in self.calls[:-1]:
            raise Untraceable(REASONS.get(name, NO_RULE))
        return decomposition_table[op](*args, **options)

    def finish(self, op: OpOverload, args: Sequence[object], options: Options, result: object) -> None:
        """For an operator that PyTorch would run as one kernel, which rounds only its result."""
        for tensor in tensors_in(result):
            step = memory_of(tensor).step
            if step.op == "untraceable":
                step.options["why"] = f"the indices of {op.overloadpacket.__name__}"
                step.options["line"] = users_line(traceback.extract_stack())
            if tensor.dtype in (torch.float16, torch.bfloat16):
                step.hold_in(tensor.dtype)
        if not self.computes:
            return
        default = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            values = call(op, in_float64, args, options)
        finally:
            torch.set_default_dtype(default)
        with torch._C._DisableTorchDispatch():
            for tensor, value in zip(tensors_in(result), tensors_in(values)):
                # An update in place has gone to the values that were there.
                if memory_of(tensor).values is None:
                    values_of(tensor).copy_(value)
