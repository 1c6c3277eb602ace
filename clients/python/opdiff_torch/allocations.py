"""Guard bands for the tensors that a kernel allocates itself."""

from __future__ import annotations

import math
import os
import re
import traceback
import weakref
from typing import Callable, Mapping, Sequence, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from opdiff_client import _MIN_SLACK, _Operand, _slack, _stray_store

from .memory import Memory, repeat_stray

Function = TypeVar("Function", bound=Callable[..., object])
not_compiled: Callable[[Function], Function] = torch.compiler.disable

TORCH = os.path.dirname(torch.__file__) + os.sep
INDUCTOR = os.path.join(TORCH, "_inductor")
OURS = os.path.dirname(__file__) + os.sep
RESIZES = (torch.ops.aten.resize_.default, torch.ops.aten.resize_as_.default)
# Dropped tensors are checked and freed after this many bytes: Triton's autotuner takes 256 MB for each config.
SWEEP_BYTES = 2**26
# Once the live tensors have this much slack in all, further ones get little.
MAX_TOTAL_SLACK, LITTLE_SLACK = 2**28, 2**12


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized
    return is_dense and type(tensor) in (torch.Tensor, torch.nn.Parameter)


def _tensors_in(*values: object) -> list[torch.Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _calling_line() -> str | None:
    """None inside a compiled graph, whose memory the compiler plans."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)]
    if any(file.startswith(INDUCTOR) for file, _ in lines):
        return None
    file, line = next(each for each in lines if not each[0].startswith((TORCH, OURS)))
    return f"{os.path.relpath(file)}:{line}"


def _move(tensor: torch.Tensor, storage: torch.UntypedStorage) -> None:
    tensor.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


class Allocation:
    """Moves a new tensor between slack. With `dirt` it holds that byte in place of its values."""

    def __init__(self, tensor: torch.Tensor, slack: int, dirt: int | None, line: str) -> None:
        self.itemsize, self.slack, self.line = tensor.itemsize, slack, line
        self.memory = Memory(tensor.device, tensor.untyped_storage().nbytes(), slack)
        self.memory.fill_slack()
        if dirt is None:
            self.memory.inner.copy_(_bytes_of(tensor))
        else:
            self.memory.inner.fill_(dirt)
        # A new tensor starts its storage, and code that gives `as_strided` an offset relies on that.
        storage = self.memory.whole.untyped_storage()[self.memory.start :]
        self.storage = weakref.ref(storage)
        _move(tensor, storage)

    def is_all_of(self, tensor: torch.Tensor) -> bool:
        return (tensor.data_ptr(), tensor.nbytes) == (self.memory.inner.data_ptr(), self.memory.size)

    def stray_stores(self) -> list[Exception]:
        name, count = f"the tensor allocated at {self.line}", self.memory.size // self.itemsize
        return [_stray_store(name, byte // self.itemsize, count) for byte in self.memory.strays()]


class Allocations(TorchDispatchMode):
    """While it is entered, each new tensor on the device lies between slack, and an empty one starts dirty."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Under any other mode, torch.compile runs its function eagerly."""
        return True

    def __init__(self, device: torch.device, poison: object) -> None:
        super().__init__()
        self.device, self.poison = device, poison
        self.live: list[Allocation] = []
        self.stray_stores: list[Exception] = []
        self.unswept = self.total_slack = 0

    @not_compiled
    def __torch_dispatch__(
        self,
        func: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        given = _tensors_in(args, kwargs)
        if not isinstance(func, torch._ops.OpOverload) or not all(map(_is_plain, given)) or self.is_capturing():
            return func(*args, **kwargs)
        if func.namespace != "aten":
            if {tensor.device for tensor in given} != {self.device}:
                return func(*args, **kwargs)
            # A custom op allocates inside, where a plain call would run without this mode.
            with self:
                key = getattr(torch._C.DispatchKey, self.device.type.upper())
                return func.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)
        if func in RESIZES:
            self.release(given[0])
        result = func(*args, **kwargs)
        known = {tensor.untyped_storage().data_ptr() for tensor in given}
        for tensor in filter(_is_plain, _tensors_in(result)):
            if tensor.device == self.device and tensor.numel() and tensor.untyped_storage().data_ptr() not in known:
                self.guard(tensor, func.__name__)
        return result

    def is_capturing(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()

    def guard(self, tensor: torch.Tensor, op: str) -> None:
        if (line := _calling_line()) is None:
            return
        if self.unswept > SWEEP_BYTES:
            self.sweep()
        # On the processor, megabytes of slack for each step of an eager kernel would take longer than the kernel.
        is_step = self.device.type == "cpu" and not re.search("empty|zeros|ones|full|clone", op)
        slack = _MIN_SLACK if is_step else _slack([stride * tensor.itemsize for stride in tensor.stride()])
        # NaN, or in any type a huge value.
        dirt = 0xFF if self.poison == "nan" and tensor.is_floating_point() else 0x7B
        slack = LITTLE_SLACK if self.total_slack > MAX_TOTAL_SLACK else slack
        self.live.append(Allocation(tensor, slack, dirt if "empty" in op else None, line))
        self.unswept += len(self.live[-1].memory.whole)
        self.total_slack += slack
        if self.device.type == "cuda" and "empty" in op:
            # The kernel may write it on another stream without waiting.
            torch.cuda.current_stream().synchronize()

    def release(self, tensor: torch.Tensor) -> None:
        """Back to memory of its own, where it can grow."""
        for allocation in self.live:
            if allocation.storage() is tensor.untyped_storage():
                _move(tensor, allocation.memory.inner.clone().untyped_storage())

    def sweep(self) -> None:
        dropped = {each for each in self.live if each.storage() is None}
        self.stray_stores += [stray for each in self.live if each in dropped for stray in each.stray_stores()]
        self.live = [each for each in self.live if each not in dropped]
        self.unswept, self.total_slack = 0, sum(each.slack for each in self.live)

    def report(self, results: Mapping[_Operand, torch.Tensor]) -> None:
        """A store outside a tensor that became an output is that output's. One outside any other is an error."""
        for allocation in self.live:
            operands = [operand for operand, tensor in results.items() if allocation.is_all_of(tensor)]
            if not operands:
                self.stray_stores += allocation.stray_stores()
                continue
            for byte in allocation.memory.strays():
                # The operand's rows may be padded, and the tensor's are not.
                padding = math.prod(operands[0].padded_shape) - results[operands[0]].numel()
                repeat_stray(operands[0], byte // allocation.itemsize + (padding if byte > 0 else 0))
        if self.stray_stores:
            raise self.stray_stores[0]
