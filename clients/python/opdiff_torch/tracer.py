"""Runs a PyTorch function on tensors that hold steps, by catching each operator on its way to a kernel."""

from __future__ import annotations

import os
import sysconfig
import traceback
from contextlib import contextmanager
from typing import Iterator, Sequence

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from . import rules_moves, rules_pointwise, rules_sums  # noqa: F401
from .eager import Options, blank, call, in_float64, mapped, on_meta, tensors_in, values_of
from .rules import RULES
from .rules_complex import lower_complex
from .steps import Impossible, Memory, Step, Traced, Untraceable, memory_of, traced, write

# By id. Each tensor is kept, so that no other gets its id.
Constants = dict[int, tuple[Tensor, Step]]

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
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


def users_line(frames: Sequence[traceback.FrameSummary]) -> str:
    """The innermost line that is neither PyTorch's, nor ours, nor another installed library's."""
    outside = [each for each in frames if not each.filename.startswith((*LIBRARIES, "<"))]
    outside = [each for each in outside if "opdiff_client" not in each.filename]
    installed = [each for each in outside if "-packages" in each.filename]
    own = [each for each in outside if each not in installed and not each.filename.startswith(STANDARD_LIBRARY)]
    own = own or installed
    return f" at {os.path.relpath(own[-1].filename)}:{own[-1].lineno}" if own else ""


class NotTraced(Exception):
    """An `Untraceable`, with the operator and the user's line."""


@contextmanager
def without_autograd() -> Iterator[None]:
    """Operators then come whole, and a view of a captured tensor is not tied to its base."""
    views = torch._C.DispatchKeySet(torch._C.DispatchKey.ADInplaceOrView)
    # Without gradients, nn.MultiheadAttention and its kin would be one opaque operator.
    was_fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.inference_mode(), torch._C._ExcludeDispatchKeyGuard(views):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fused)


class Tracer(TorchDispatchMode):
    """With `computes`, PyTorch also runs each operator itself, in float64."""

    def __init__(self, constants: Constants, computes: bool) -> None:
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
        with torch._C._DisableTorchDispatch():
            reals = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
        step = Step("constant", [], reals.shape, tensor=reals)
        step = step if is_fresh else self.constants.setdefault(id(value), (value, step))[1]
        tensor = traced(Memory(step), value.dtype, value.shape)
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
        if torch.is_autocast_enabled("cuda"):
            raise Untraceable("a trace has no GPU, and would miss the casts: write torch.autocast(x.device.type, ...)")
        args = [mapped(self.constant, arg) for arg in given]
        if name not in KEPT_WHOLE and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            return op.decompose(*args, **options)
        if name in ("promote_types", "_assert_tensor_metadata"):
            return call(op, on_meta, args, options)
        is_view = op.is_view and op.namespace == "aten" and name != "_conj"
        if is_view or name == "_unsafe_view" or torch.Tag.inplace_view in op.tags:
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
        if torch.Tag.inplace_view in op.tags:
            return call(op, lambda value: value, args, options)
        layouts = [(each.dtype, each.shape, each.stride(), int(each.storage_offset())) for each in tensors_in(result)]
        views = [traced(memory_of(x), *layout) for layout in layouts]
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
        given = [each for arg in args for each in tensors_in(arg)]
        if name in ("complex", "polar") or any(each.is_complex() for each in given):
            return lower_complex(name, args, options)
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
