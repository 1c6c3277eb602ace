"""A device of PyTorch's, on which kernels get torch tensors."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext
from functools import cached_property, lru_cache, partial
from typing import Callable

import numpy as np
import torch
import torch._dynamo
from torch.utils._python_dispatch import TorchDispatchMode

from opdiff_client import Tensors, _Call, _Host, _Operand, _stored

from .allocations import Allocations
from .calling import Function
from .memory import Memory, tensor_of

# After 8 recompilations torch.compile goes on eagerly, and opdiff's many shapes would test eager mode in its place.
NO_LIMIT = {"recompile_limit": sys.maxsize, "accumulated_recompile_limit": sys.maxsize}


class Device:
    def __init__(self, named: torch.device) -> None:
        if not hasattr(TorchDispatchMode, "ignore_compile_internals"):
            raise ImportError(f"PyTorch {torch.__version__} is too old for opdiff's guard bands: 2.10 and later work")
        self.named, self.module = named, torch.get_device_module(named)
        self.is_cuda, self.gpu = named.type == "cuda", named.type != "cpu"
        self.timer = "CUDA events" if self.is_cuda else _Host.timer

    @cached_property
    def lack(self) -> str | None:
        is_here = not self.gpu or (self.module.is_available() and (self.named.index or 0) < self.module.device_count())
        return None if is_here else f"PyTorch {torch.__version__} finds no device {self.named}"

    @property
    def adapter(self) -> str | None:
        if self.lack:
            return None
        name = torch.cuda.get_device_name(self.named) if self.is_cuda else self.named if self.gpu else "the processor"
        return f"PyTorch {torch.__version__} on {name}"

    @cached_property
    def place(self) -> torch.device:
        """With its index, as its tensors have it."""
        return torch.empty(0, device=self.named).device

    def memory(self, size: int, slack: int) -> Memory:
        return Memory(self.place, size, slack)

    def copy_of(self, operand: _Operand) -> torch.Tensor:
        return tensor_of(operand).clone()

    def run(self, kernel: Function, call: _Call) -> float | None:
        tensors = TorchTensors(call)
        allocations = Allocations(self.place, call.params.get("poison"))
        _, device_ms = self.launch(partial(kernel, tensors, call.namespace()), call.repeat, allocations)
        allocations.report(tensors._assigned)
        return device_ms

    def launch(
        self, kernel: Callable[[], object], repeat: int | None, allocations: Allocations
    ) -> tuple[object, float | None]:
        """What the kernel last returned, and the milliseconds of its repeats, whose allocations are not guarded."""
        # Triton launches on the current device, wherever the tensors are.
        current = torch.cuda.device(self.place) if self.is_cuda else nullcontext()
        with current, torch.no_grad(), torch._dynamo.config.patch(NO_LIMIT):
            self.synchronize()
            if repeat is not None:
                return self.time(kernel, repeat)
            with allocations:
                result = kernel()
            self.synchronize()
            return result, None

    def time(self, kernel: Callable[[], object], repeat: int) -> tuple[object, float]:
        def repeats() -> object:
            for _ in range(repeat - 1):
                kernel()
            result = kernel()
            # An event alone would not wait for work on other streams.
            self.synchronize()
            return result

        if not self.is_cuda:
            return _Host.time(repeats)
        start, end = (self.module.Event(enable_timing=True) for _ in range(2))
        start.record()
        result = repeats()
        end.record()
        end.synchronize()
        return result, start.elapsed_time(end)

    def synchronize(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.place)
        else:
            self.module.synchronize()

    def finish(self) -> None:
        """After an illegal address every call to CUDA fails. The process ends, and the next case gets a new one."""
        try:
            self.synchronize()
        except RuntimeError as error:
            print(str(error).partition("\n")[0], file=sys.stderr, flush=True)
            os._exit(1)


@lru_cache(maxsize=None)
def _shared(named: torch.device) -> Device:
    return Device(named)


def device_of(name: str | int | torch.device) -> Device:
    """One object for each device, so that its kernels share the weights that are kept there."""
    try:
        return _shared(torch.device(name))
    except RuntimeError:
        raise ValueError(f'{name!r} is no device: give one such as "cpu", "cuda" or "cuda:1"') from None


class TorchTensors(Tensors[torch.Tensor]):
    __slots__ = ("_assigned",)
    _assigned: dict[_Operand, torch.Tensor]

    def __init__(self, call: _Call) -> None:
        super().__init__(call, tensor_of)
        object.__setattr__(self, "_assigned", {})

    def __setattr__(self, name: str, values: object) -> None:
        target, operand = self._output(name)
        value = values if isinstance(values, torch.Tensor) else torch.as_tensor(values)
        if value.shape == target.shape:
            self._assigned[operand] = value
        if target.itemsize == 1 and value.dtype != target.dtype:
            # PyTorch's casts to FP8 do not saturate. Integers are the bits.
            if value.is_floating_point():
                value = torch.from_numpy(np.asarray(_stored(name, operand.dtype, value.float().cpu().numpy())))
            target = target.view(torch.uint8)
        target.copy_(value)
