"""A device's memory between slack, and the tensors in it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Sequence

import torch

from opdiff_client import _MIN_SLACK, _next_fill, _Operand, _stray_store

if TYPE_CHECKING:
    from opdiff_client import _Bytes

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i32": torch.int32,
    "fp8_e4m3": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
    "ue8m0": torch.float8_e8m0fnu,
}


class Memory:
    """`size` bytes, with slack before and after them."""

    def __init__(self, device: torch.device, size: int, slack: int) -> None:
        self.start, self.size, self.fill = min(slack, _MIN_SLACK), size, _next_fill()
        # A whole number of elements of any type.
        self.whole = torch.empty(self.start + size + slack + -(size + slack) % 16, dtype=torch.uint8, device=device)
        self.inner = self.whole[self.start : self.start + size]
        # On the processor numpy is quicker at this: PyTorch would wake its threads for each fill.
        whole = self.whole.numpy() if device.type == "cpu" else self.whole
        self.sides = {-self.start: whole[: self.start], size: whole[self.start + size :]}

    def fill_slack(self) -> None:
        for side in self.sides.values():
            side[:] = self.fill

    def write(self, payload: _Bytes) -> None:
        self.fill_slack()
        self.inner.copy_(torch.from_numpy(payload))

    def read(self) -> _Bytes:
        return self.inner.cpu().numpy()

    def strays(self) -> list[int]:
        """The first byte on each side that has been written, counted from the start of the inner bytes."""
        written = {at: side for at, side in self.sides.items() if not side.min() == self.fill == side.max()}
        return [at + int((side != self.fill).nonzero()[0][0]) for at, side in written.items()]

    def tensor(self, dtype: torch.dtype, offset: int, shape: Sequence[int], strides: Sequence[int]) -> torch.Tensor:
        """`offset` counts bytes. It is no view, so torch.compile has no base tensor to specialize on."""
        empty = torch.empty(0, dtype=dtype, device=self.whole.device)
        return empty.set_(self.whole.untyped_storage(), (self.start + offset) // dtype.itemsize, shape, strides)


def memory_of(operand: _Operand) -> Memory:
    assert isinstance(operand.memory, Memory)
    return operand.memory


def tensor_of(operand: _Operand) -> torch.Tensor:
    """Quant blocks are bytes. Codes that have a tensor of scales, such as fp8_e4m3_block, have their codes' type."""
    dtype = DTYPES.get(operand.dtype[: len("fp8_e4m3")], torch.uint8)
    return memory_of(operand).tensor(dtype, operand.offset, operand.shape, operand.strides)


def repeat_stray(operand: _Operand, element: int) -> None:
    """Repeats in the operand's own memory a store outside a tensor that stood in for it, for opdiff to find."""
    memory, byte = memory_of(operand), operand.offset + element * operand.itemsize
    # opdiff lets a GPU store the whole of a tensor's last word.
    byte = memory.start + (byte if element < 0 else max(byte, operand.end + -operand.end % 4))
    if not 0 <= byte < len(memory.whole):
        raise _stray_store(operand.name, element, math.prod(operand.shape))
    memory.whole[byte : byte + operand.itemsize].bitwise_not_()


def store(target: torch.Tensor, value: torch.Tensor) -> None:
    """Into the wire's type, which never makes a right value of a wrong one."""
    if value.dtype == torch.bool:
        value = value.view(torch.uint8)
    if value.dtype == torch.int64:
        value = value.clamp(-(2**31), 2**31 - 1)
    target.copy_(value)


class Converted:
    """An operand that travels as i32 or f32, in its true type. Its guard bands and row padding are converted too."""

    def __init__(self, operand: _Operand, dtype: torch.dtype) -> None:
        self.operand, self.itemsize = operand, dtype.itemsize
        self.wire = memory_of(operand).inner
        # As bools, guard bands would be all True, and a stray True would not show.
        values = self.wire.view(DTYPES[operand.dtype]).to(torch.uint8 if dtype == torch.bool else dtype)
        self.before = values.view(torch.uint8)
        self.memory = Memory(values.device, values.nbytes, operand.slack * 2)
        self.memory.fill_slack()
        self.memory.inner.copy_(self.before)
        self.offset = operand.offset // operand.itemsize * self.itemsize
        self.tensor = self.memory.tensor(dtype, self.offset, operand.shape, operand.strides)

    def convert_back(self) -> None:
        """opdiff asks only where inputs and guard bands have changed, so there any other bits will do."""
        changed = (self.memory.inner != self.before).view(-1, self.itemsize).any(1)
        self.wire.view(torch.int32).bitwise_xor_(-changed.int())
        if self.operand.is_output:
            store(tensor_of(self.operand), self.tensor)
        for byte in self.memory.strays():
            repeat_stray(self.operand, (byte - self.offset) // self.itemsize)
