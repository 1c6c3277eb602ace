"""The Python side of opdiff's wire protocol, version 1. One file, which needs only numpy.

    from opdiff_client import Backend

    backend = Backend("my-kernels")

    @backend.op
    def matvec(t, p):
        t.y = t.w @ t.x

    backend.serve()

Then: opdiff run --backend 'exec:python my_backend.py'

`Backend.check` and `device=` also need torch, and the package opdiff_torch that lies beside this file.
`write_stages` needs torch alone: it records a transformers model for `opdiff model --compare`.
"""

from __future__ import annotations

import functools
import importlib.util
import inspect
import itertools
import json
import math
import os
import struct
import sys
import time
import traceback
from types import SimpleNamespace
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, cast, overload

import numpy as np

if TYPE_CHECKING:
    from io import BufferedReader, BufferedWriter
    from typing import Callable, Iterable, Literal, Mapping, NoReturn, Protocol, Sequence, TypedDict, Union

    import torch
    from numpy.typing import ArrayLike, NDArray
    from typing_extensions import Unpack

    from opdiff_torch.check import CheckedKernel
    from opdiff_torch.inputs import Input as Input
    from opdiff_torch.reference import Inputs, Reference

    class _Tensor(TypedDict, total=False):
        dtype: str
        shape: list[int]
        row_stride: int
        offset: int
        bytes: int
        payload: int
        keep: int
        kept: int

    class _Request(TypedDict, total=False):
        type: str
        role: str
        payloads: list[int]
        drop: list[int]
        op: str
        kernel: str
        cases: list[dict[str, _Value]]
        params: dict[str, _Value]
        tensors: dict[str, _Tensor]
        outputs: list[str]
        repeat: int
        handle: int
        method: str
        args: list[object]

    class _Memory(Protocol):
        """One payload on a device, between slack that takes the stores that pass opdiff's guard bands."""

        def write(self, payload: _Bytes) -> None: ...
        def read(self) -> _Bytes: ...
        def strays(self) -> list[int]: ...

    class _Device(Protocol):
        """Where kernels get their operands: the host for numpy, or a device of PyTorch's."""

        timer: str
        gpu: bool

        @property
        def adapter(self) -> str | None: ...
        @property
        def lack(self) -> str | None: ...
        def memory(self, size: int, slack: int) -> _Memory: ...
        def copy_of(self, operand: _Operand) -> object: ...
        def run(self, kernel: _Function, call: _Call) -> float | None: ...
        def finish(self) -> None: ...

    class _Options(TypedDict, total=False):
        name: str | None
        kernel: str | None
        accepts: _Accepts | None
        params: _Shapes | None
        supports: _Supports | None
        precision: _Precision | None
        pack: _Function | None
        device: _DeviceName | None

    _Bytes = NDArray[np.uint8]
    _Value = Union[str, float]
    _Function = Callable[..., object]
    _Header = dict[str, object]
    _Reply = tuple[_Header, Sequence[NDArray[np.generic]]]
    _Handler = Callable[[_Request, list[_Bytes]], _Reply]
    _Accepts = Mapping[str, Sequence[_Value]]
    _Shapes = Mapping[str, Union[Sequence[_Value], Callable[[SimpleNamespace], ArrayLike]]]
    _Supports = Callable[[SimpleNamespace], Union[bool, np.bool_, str]]
    _Precision = Union[Mapping[str, str], Callable[[SimpleNamespace], Union[Mapping[str, str], None]]]
    _DeviceName = Union[str, int, torch.device]
    _Take = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

_Array = TypeVar("_Array")
_Result = TypeVar("_Result")
_Decorated = TypeVar("_Decorated", bound="_Function")

__all__ = ["Backend", "BackendAbsent", "RequiresRecapture", "Tensors", "absent", "serve_engine", "write_stages"]
__all__ += ["from_bf16", "from_fp8", "from_ue8m0", "to_bf16", "to_fp8", "to_ue8m0"]

_MAGIC = b"OPD\x01"
# The floats that numpy lacks are held as their bits. Quant blocks, and codes with scale tensors, are bytes.
_DTYPES = {"f32": "<f4", "f16": "<f2", "bf16": "<u2", "i32": "<i4", "fp8_e4m3": "u1", "fp8_e5m2": "u1", "ue8m0": "u1"}
_MIN_SLACK, _MAX_SLACK = 2**17, 2**25
# Bytes that make a moderate number in every type, so that a small sum added to one shows. They take turns, so that one
# tensor's slack copied over another's shows.
_next_fill = itertools.cycle(range(0x41, 0x48)).__next__


def _need_package(name: str) -> None:
    if importlib.util.find_spec(name) is None:
        raise ImportError(
            f"this needs the package {name}: copy that folder too from node_modules/opdiff/clients/python, or "
            "run pip install ./node_modules/opdiff/clients/python"
        )


def _input_class(name: str) -> object:
    """`Input` needs torch, so it is imported only when it is asked for."""
    if name != "Input":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _need_package("opdiff_torch")
    from opdiff_torch.check import PatientInput
    from opdiff_torch.inputs import Input

    return PatientInput if "OPDIFF_WIRE" in os.environ else Input


# A type checker that saw this would let any name be imported.
if not TYPE_CHECKING:
    __getattr__ = _input_class


def from_bf16(bits: ArrayLike) -> NDArray[np.float32]:
    """The f32 values of bf16 bits."""
    return (np.asarray(bits).astype(np.uint32) << 16).view(np.float32)


def to_bf16(values: ArrayLike) -> NDArray[np.uint16]:
    """The bits of the nearest bf16, with ties to even."""
    values = np.asarray(values, np.float32)
    bits = values.view(np.uint32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16)


def from_fp8(bits: ArrayLike, dtype: str = "fp8_e4m3") -> NDArray[np.float32]:
    """The f32 values of FP8 bits. `dtype` may go on, as a w_type such as fp8_e5m2_block does."""
    wide = np.asarray(bits).astype(np.uint16)
    if dtype.startswith("fp8_e5m2"):
        return (wide << 8).view(np.float16).astype(np.float32)
    # With its fields in an f16's places, an e4m3 is 256 times too small.
    values = ((wide & 0x80) << 8 | (wide & 0x7F) << 7).view(np.float16).astype(np.float32) * 256
    return np.where(wide & 0x7F == 0x7F, np.float32("nan"), values)


def to_fp8(values: ArrayLike, dtype: str = "fp8_e4m3") -> NDArray[np.uint8]:
    """The bits of the nearest FP8, with ties to even. It saturates."""
    values = np.asarray(values, np.float32)
    sizes = from_fp8(np.arange(0x7C if dtype.startswith("fp8_e5m2") else 0x7F), dtype)
    ties = (sizes[:-1] + sizes[1:]) / 2
    below, above = np.searchsorted(ties, np.abs(values), "left"), np.searchsorted(ties, np.abs(values), "right")
    codes = np.where(np.isnan(values), 0x7F, np.where(below % 2 == 0, below, above))
    return np.asarray(codes | np.signbit(values) << 7).astype(np.uint8)


def from_ue8m0(bits: ArrayLike) -> NDArray[np.float32]:
    """The f32 powers of two of ue8m0 bits."""
    bits = np.asarray(bits).astype(np.uint32)
    return (bits << 23 | np.where(bits % 255 == 0, 1 << 22, 0)).astype(np.uint32).view(np.float32)


def to_ue8m0(values: ArrayLike) -> NDArray[np.uint8]:
    """The bits of the power of two at or above each positive value."""
    return ((np.asarray(values, np.float32).view(np.uint32) + 0x7FFFFF) >> 23).astype(np.uint8)


def _stored(name: str, dtype: str, values: ArrayLike) -> ArrayLike:
    """What an operand of this type holds for these floats."""
    if dtype not in _DTYPES:
        raise TypeError(f"{name} is {dtype}: assign its bytes, as uint8, and not floats")
    if dtype.startswith("fp8"):
        return to_fp8(values, dtype)
    return to_bf16(values) if dtype == "bf16" else to_ue8m0(values) if dtype == "ue8m0" else values


@functools.lru_cache(maxsize=None)
def _take_streams() -> tuple[BufferedReader, BufferedWriter]:
    """Keeps stdin and stdout for frames. What anything prints from here on, even C code, goes to stderr."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    return streams


def _read_exactly(stream: BufferedReader, length: int) -> _Bytes:
    data = np.empty(length, np.uint8)
    if stream.readinto(data.data) != length:
        raise EOFError("opdiff went away in the middle of a frame")
    return data


def _read_frame(stream: BufferedReader) -> tuple[_Request, list[_Bytes]] | None:
    """The header and the payloads of the next frame, or None at the end."""
    magic = stream.read(4)
    if not magic:
        return None
    if magic != _MAGIC:
        sys.exit(f"this opdiff_client.py speaks version 1, and got {magic!r}. Use the copy that comes with opdiff")
    (length,) = struct.unpack("<I", _read_exactly(stream, 4).data)
    header = json.loads(_read_exactly(stream, length).tobytes())
    return header, [_read_exactly(stream, size) for size in header.get("payloads", [])]


def _plain(value: object) -> object:
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be sent as JSON")


def _encode_frame(header: _Header, payloads: Sequence[NDArray[np.generic]] = ()) -> list[bytes | memoryview]:
    lengths = [payload.nbytes for payload in payloads]
    text = json.dumps({**header, "payloads": lengths}, default=_plain, allow_nan=False).encode()
    return [_MAGIC, struct.pack("<I", len(text)), text, *(payload.data for payload in payloads)]


def _error_header(error: BaseException, callers: Sequence[traceback.FrameSummary] = ()) -> _Header:
    """The message names the innermost line in the main script's folder, or else outside the installed libraries."""
    # A line that only imports the file with the mistake is of no help.
    start = max((at for at, frame in enumerate(callers) if frame.name == "<module>"), default=0)
    frames = [*callers[start:], *traceback.extract_tb(error.__traceback__)]
    frames = [frame for frame in frames if frame.filename != __file__ and not _is_in(frame, "opdiff_torch")]
    folder = os.path.dirname(os.path.abspath(sys.argv[0]))
    own = [frame for frame in frames if os.path.dirname(os.path.abspath(frame.filename)) == folder]
    own = own or [frame for frame in frames if not _is_library(frame.filename)] or frames
    place = f" (at {os.path.relpath(own[-1].filename)}:{own[-1].lineno})" if own else ""
    name = type(error).__name__
    return {"error": f"{name}: {error}{place}", "name": name}


def _is_library(file: str) -> bool:
    return "-packages" + os.sep in file or file.startswith((os.path.dirname(os.__file__) + os.sep, "<"))


def _is_in(frame: traceback.FrameSummary, package: str) -> bool:
    return os.path.basename(os.path.dirname(frame.filename)) == package


def _serve(role: str, answer: _Handler) -> None:
    """Answers each request, until opdiff closes stdin."""
    if "OPDIFF_WIRE" not in os.environ and sys.stdin.isatty():
        sys.exit(f"opdiff starts this program itself: give it --{role} 'exec:python {sys.argv[0]}'")
    source, sink = _take_streams()
    while (frame := _read_frame(source)) is not None:
        request, payloads = frame
        try:
            if request.get("role", role) != role:
                raise ValueError(f"this program is for --{role}, not --{request['role']}")
            pieces = _encode_frame(*answer(request, payloads))
        except Exception as error:
            pieces = _encode_frame(_error_header(error))
        sink.writelines(pieces)
        sink.flush()


def _under_pytest() -> bool:
    """Whether pytest has called this code, as it does when it imports a file."""
    return any(frame.f_globals.get("__name__", "").startswith("_pytest.") for frame, _ in traceback.walk_stack(None))


class BackendAbsent(Exception):
    """For `supports` to raise when this machine lacks what the kernel needs."""


def absent(reason: str) -> NoReturn:
    """Tells opdiff that this machine lacks what the whole client needs, and exits. That is a skip, unlike a crash."""
    if "OPDIFF_WIRE" not in os.environ:
        if _under_pytest():
            from opdiff_pytest import skip_module

            skip_module(reason)
        sys.exit(reason)
    source, sink = _take_streams()
    _read_frame(source)
    sink.writelines(_encode_frame({"error": reason}))
    sink.flush()
    sys.exit(0)


def _given(**fields: object) -> _Header:
    return {name: value for name, value in fields.items() if value is not None}


class StrayStore(Exception):
    """A store outside a tensor, where opdiff's own guard bands do not show it."""


def _stray_store(name: str, element: int, count: int) -> StrayStore:
    if element < 0:
        return StrayStore(f"wrote before the start of {name}, at element {element}")
    return StrayStore(f"wrote past the end of {name}: element {element}, of {count}")


def _slack(strides: Sequence[int]) -> int:
    """The bytes after a tensor that hold a tile of 128 more rows, or some of that along an outer axis."""
    row, widest = (strides[-2], max(strides)) if len(strides) > 1 else (0, 0)
    return min(_MIN_SLACK + max(128 * row, min(128 * widest, _MAX_SLACK // 8)), _MAX_SLACK)


class _Operand:
    """A tensor of a request, and where it lies. The last axis of quant blocks counts bytes."""

    memory: _Memory

    def __init__(self, name: str, tensor: _Tensor, is_output: bool) -> None:
        self.name, self.dtype, self.is_output = name, tensor["dtype"], is_output
        self.offset, self.end = tensor["offset"], tensor["offset"] + tensor["bytes"]
        self.itemsize = np.dtype(_DTYPES.get(self.dtype, "u1")).itemsize
        *outer, cols = tensor["shape"]
        row_stride = tensor.get("row_stride", cols)
        self.shape, self.padded_shape = [*outer, cols], [*outer, row_stride]
        if self.dtype not in _DTYPES and all(outer) and cols:
            self.padded_shape[-1] = tensor["bytes"] // math.prod(outer)
            self.shape[-1] = self.padded_shape[-1] * cols // row_stride
        self.strides = [math.prod(self.padded_shape[axis + 1 :]) for axis in range(len(self.shape))]
        # A model's weights are many, and stay.
        self.slack = _MIN_SLACK if "keep" in tensor else _slack([stride * self.itemsize for stride in self.strides])

    def check_slack(self, sent: _Bytes, after: _Bytes) -> None:
        """opdiff names a store into a guard band. One that has passed over the band is named here."""
        for byte in self.memory.strays():
            band = slice(self.offset) if byte < 0 else slice(self.end + -self.end % 4, None)
            if np.array_equal(sent[band], after[band]):
                element = (byte - self.offset) // self.itemsize
                raise _stray_store(self.name, element, math.prod(self.shape))


class _Call(NamedTuple):
    operands: dict[str, _Operand]
    params: dict[str, _Value]
    repeat: int | None
    # What else the kernel finds among its tensors.
    extras: dict[str, object]

    def namespace(self) -> SimpleNamespace:
        return SimpleNamespace(**self.params)


class Tensors(Generic[_Array]):
    """A call's operands, as attributes. Inputs are read-only, and `t.y = values` fills the output `y`."""

    __slots__ = ("_operands", "__dict__")
    _operands: dict[str, _Operand]

    def __init__(self, call: _Call, array_of: Callable[[_Operand], _Array]) -> None:
        object.__setattr__(self, "_operands", call.operands)
        absent = [name[4:] for name, value in call.params.items() if name.startswith("has_") and not value]
        vars(self).update(dict.fromkeys(absent), **call.extras)
        vars(self).update({name: array_of(operand) for name, operand in call.operands.items()})

    def __getattr__(self, name: str) -> _Array:
        raise AttributeError(f"there is no operand {name}, only {', '.join(vars(self))}")

    def __setattr__(self, name: str, values: object) -> None:
        array, operand = self._output(name)
        floats = np.asarray(values)
        stored = _stored(name, operand.dtype, floats) if floats.dtype.kind == "f" else values
        np.asarray(array)[...] = stored

    def _output(self, name: str) -> tuple[_Array, _Operand]:
        array = getattr(self, name)
        if name not in self._operands or not self._operands[name].is_output:
            raise ValueError(f"{name} is read-only: it is no output of this case")
        return array, self._operands[name]


class _HostMemory:
    def __init__(self, size: int, slack: int) -> None:
        whole, self.fill = np.empty(_MIN_SLACK + 256 + size + slack, np.uint8), _next_fill()
        start = _MIN_SLACK + -whole.ctypes.data % 256
        self.inner = whole[start : start + size]
        self.sides = {-start: whole[:start], size: whole[start + size :]}

    def write(self, payload: _Bytes) -> None:
        self.inner[:] = payload
        for side in self.sides.values():
            side.fill(self.fill)

    def read(self) -> _Bytes:
        return self.inner

    def strays(self) -> list[int]:
        """The first byte on each side that has been written, counted from the start of the payload."""
        written = {at: side != self.fill for at, side in self.sides.items()}
        return [at + int(side.argmax()) for at, side in written.items() if side.any()]


class _Host:
    """The device of kernels that get numpy arrays."""

    timer, gpu = "perf_counter", False
    adapter = lack = None

    def memory(self, size: int, slack: int) -> _Memory:
        return _HostMemory(size, slack)

    @staticmethod
    def array_of(operand: _Operand) -> NDArray[np.generic]:
        elements = operand.memory.read()[operand.offset : operand.end].view(_DTYPES.get(operand.dtype, "u1"))
        array = elements[: math.prod(operand.padded_shape)].reshape(operand.padded_shape)[..., : operand.shape[-1]]
        array.flags.writeable = operand.is_output
        return array

    def copy_of(self, operand: _Operand) -> object:
        return self.array_of(operand).copy()

    def run(self, kernel: _Function, call: _Call) -> float | None:
        tensors, params = Tensors(call, self.array_of), call.namespace()

        def repeats() -> None:
            for _ in range(call.repeat or 1):
                kernel(tensors, params)

        _, device_ms = self.time(repeats)
        return None if call.repeat is None else device_ms

    @staticmethod
    def time(work: Callable[[], _Result]) -> tuple[_Result, float]:
        start = time.perf_counter()
        result = work()
        return result, 1000 * (time.perf_counter() - start)

    def finish(self) -> None:
        """Nothing runs on after a kernel has returned."""


_HOST = _Host()


def _device_of(name: _DeviceName | None) -> _Device:
    if name is None:
        return _HOST
    _need_package("opdiff_torch")
    from opdiff_torch.device import device_of

    return device_of(name)


class _Kept:
    """A payload that stays: a copy for each device that has used it, and what kernels have packed of it."""

    def __init__(self, size: int, device: _Device, memory: _Memory) -> None:
        self.size = size
        self.copies = {device: memory}
        self.packs: dict[object, object] = {}

    def on(self, device: _Device) -> _Memory:
        if device not in self.copies:
            memory = device.memory(self.size, _MIN_SLACK)
            memory.write(next(iter(self.copies.values())).read())
            self.copies[device] = memory
        return self.copies[device]


class _Kernel(NamedTuple):
    # Its own name, if it has been given one, and its function's.
    name: str | None
    function_name: str
    run: Callable[[_Call], float | None]
    device: _Device
    accepts: _Accepts | None = None
    params: _Shapes | None = None
    supports: _Supports | None = None
    precision: _Precision | None = None
    pack: _Function | None = None

    @property
    def lists(self) -> dict[str, Sequence[_Value]]:
        return {name: taken for name, taken in (self.params or {}).items() if not callable(taken)}

    @property
    def rules(self) -> dict[str, Callable[[SimpleNamespace], ArrayLike]]:
        return {name: taken for name, taken in (self.params or {}).items() if callable(taken)}


class _Traced(NamedTuple):
    reference: Reference
    kernels: list[CheckedKernel]
    callers: list[traceback.FrameSummary]


class Backend:
    """Kernels for `opdiff run` and `opdiff model`.

    accepts    the values that it takes of each convention: {"act_type": ["f32", "f16"]}
    supports   a function of (params, op) that gives True, or the reason why not
    precision  {"operands": "bf16"}, or a function of the params that gives it
    device     "cpu" or "cuda": kernels get torch tensors there, and not numpy arrays
    adapter    what it runs on, for reports. Default: the device's name
    gpu        True gets a GPU's allowance for sin, cos and f16. Default: whether a kernel's device is one
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        accepts: _Accepts | None = None,
        supports: Callable[[SimpleNamespace, str], bool | np.bool_ | str] | None = None,
        precision: _Precision | None = None,
        device: _DeviceName | None = None,
        adapter: str | None = None,
        gpu: bool | None = None,
    ) -> None:
        name = name or os.path.splitext(os.path.basename(sys.argv[0]))[0]
        self._hello = _given(name=name, accepts=accepts, adapter=adapter, gpu=gpu)
        self._supports = supports
        self._precision = precision
        self._device = device
        self._kernels: dict[str, list[_Kernel]] = {}
        self._traced: dict[str, _Traced] = {}
        self._mistakes: dict[str, _Header] = {}
        self._kept: dict[int, _Kept] = {}

    @overload
    def op(self, run: _Decorated, **options: Unpack[_Options]) -> _Decorated: ...

    @overload
    def op(self, run: None = None, **options: Unpack[_Options]) -> Callable[[_Decorated], _Decorated]: ...

    def op(
        self,
        run: _Decorated | None = None,
        *,
        name: str | None = None,
        kernel: str | None = None,
        accepts: _Accepts | None = None,
        params: _Shapes | None = None,
        supports: _Supports | None = None,
        precision: _Precision | None = None,
        pack: _Function | None = None,
        device: _DeviceName | None = None,
    ) -> _Decorated | Callable[[_Decorated], _Decorated]:
        """Decorates a function of (tensors, params) that is named after its op. `supports` gets the params.

        kernel  its own name, where an op has several
        params  the shapes that it takes: {"head_dim": [64, 128], "value_dim": lambda p: p.key_dim}
        pack    a function of (w, params), called once for each weight. The kernel finds its result in `t.packed`
        """

        def add(run: _Decorated) -> _Decorated:
            op = name or run.__name__
            place = _device_of(self._device if device is None else device)
            declared = accepts, params, supports, self._precision if precision is None else precision, pack
            added = _Kernel(kernel, getattr(run, "__name__", op), functools.partial(place.run, run), place, *declared)
            # A kernel without a name of its own replaces an earlier such one.
            others = [each for each in self._kernels.get(op, []) if kernel is not None or each.name is not None]
            self._kernels[op] = [*others, added]
            return run

        return add if run is None else add(run)

    def check(
        self,
        name: str,
        kernel: _Function | Mapping[str, _Function],
        reference: _Function,
        *,
        inputs: Inputs,
        dtype: torch.dtype | None = None,
        device: _DeviceName | None = None,
        sizes: Mapping[str, Sequence[int] | int] | None = None,
        precision: _Precision | None = None,
        supports: _Supports | None = None,
        strided: bool = False,
    ) -> None:
        """Makes an op of a PyTorch function or module, and tests the kernel, or each of several by name, against it.

        inputs   each input's axes, in the order of the arguments: {"x": ("rows", "cols"), "weight": ("cols",)}
        dtype    that of the tensors, and what each step may round to. Default: float32
        device   default: the backend's, or else "cpu"
        sizes    confines an axis: {"cols": [1024, 4096]}. The others are drawn
        strided  True if the kernel takes tensors whose rows are padded
        """
        _need_package("opdiff_torch")
        from opdiff_torch.check import CheckedKernel, kernels_of, raise_mistakes
        from opdiff_torch.device import device_of
        from opdiff_torch.inputs import FLOAT_TYPES
        from opdiff_torch.reference import Reference

        callers = traceback.extract_stack()
        try:
            if name in self._kernels:
                raise ValueError(f'there is an op {name} already. For several kernels, give a dict: {{"tiled": ...}}')
            raise_mistakes(inputs)
            traced = _Traced(Reference(name, reference, inputs, dtype, sizes), [], callers)
            place = device_of(next(each for each in (device, self._device, "cpu") if each is not None))
            act_type = FLOAT_TYPES[traced.reference.dtype]
            accepts: _Accepts = {"act_type": [act_type], "strided": [False, True] if strided else [False]}
            precision = _with_operands(act_type, self._precision if precision is None else precision)
            for own, function in kernels_of(kernel).items():
                traced.kernels.append(CheckedKernel(function, traced.reference, place))
                added = _Kernel(own, name, traced.kernels[-1], place, accepts, None, supports, precision)
                self._kernels.setdefault(name, []).append(added)
            self._traced[name] = traced
        except (TypeError, ValueError) as mistake:
            if "OPDIFF_WIRE" not in os.environ:
                raise
            # opdiff takes a client that dies for broken. It asks for this op's formula, and is told then.
            self._mistakes[str(name)] = _error_header(mistake, callers)

    def pytest(
        self,
        *,
        level: Literal["quick", "default", "full"] | None = None,
        seed: int | Literal["random"] | None = None,
        flags: Sequence[str] = (),
    ) -> Callable[..., None]:
        """`test_kernels = backend.pytest()` gives pytest a test for each kernel. `flags` go to `opdiff run`."""
        if isinstance(flags, str):
            raise TypeError(f"flags is a list of words, such as {flags.split()}")
        if "pytest" not in sys.modules:
            return lambda: sys.exit("backend.pytest() gives tests, which only pytest can run")
        _need_package("opdiff_pytest")
        from opdiff_pytest import tests_of

        options = [f"--{name}={value}" for name, value in _given(level=level, seed=seed).items()]
        return tests_of(self, [*options, *flags])

    def _kernel_names(self) -> list[tuple[str, str | None]]:
        """Each kernel's op, and its own name if the hello gives it one."""
        return [(op, self._name_of(op, kernel)) for op, kernels in self._kernels.items() for kernel in kernels]

    def _name_of(self, op: str, kernel: _Kernel) -> str | None:
        return kernel.function_name if kernel.name is None and len(self._kernels[op]) > 1 else kernel.name

    def serve(self) -> None:
        """Answers opdiff until it is done. In a file that pytest imports, it does nothing."""
        if not _under_pytest():
            self._answer_opdiff()

    def _answer_opdiff(self) -> None:
        _serve("backend", self._reply)

    def _reply(self, request: _Request, payloads: list[_Bytes]) -> _Reply:
        for dropped in request.get("drop", []):
            self._kept.pop(dropped, None)
        if request["type"] == "hello":
            return self._greet(), []
        if request["type"] == "formula":
            return self._formula(request, payloads)
        if request["type"] not in ("supports", "run"):
            raise ValueError(f"a backend takes no request of the type {request['type']}")
        op = request["op"]
        kernel = next(each for each in self._kernels[op] if self._name_of(op, each) == request.get("kernel"))
        if request["type"] == "supports":
            return {"answers": [self._answer(op, kernel, SimpleNamespace(**case)) for case in request["cases"]]}, []
        try:
            return self._run(kernel, request, payloads)
        finally:
            kernel.device.finish()

    def _greet(self) -> _Header:
        ops: _Header = {}
        for op, kernels in self._kernels.items():
            described = [self._describe(op, kernel) for kernel in kernels]
            ops[op] = described if "name" in described[0] else described[0]
        ops.update({op: {"traced": []} for op in self._mistakes})
        devices = [kernel.device for kernels in self._kernels.values() for kernel in kernels]
        own = _given(
            adapter=_joined(device.adapter for device in devices),
            timer=_joined(device.timer for device in devices),
            gpu=any(device.gpu for device in devices) or None,
        )
        return {**own, **self._hello, "guards": True, "keeps": True, "ops": ops}

    def _describe(self, op: str, kernel: _Kernel) -> _Header:
        varies = callable(kernel.precision)
        return _given(
            name=self._name_of(op, kernel),
            traced=self._traced[op].reference.axes if op in self._traced else None,
            accepts=kernel.accepts,
            params=kernel.lists or None,
            precision=None if varies else kernel.precision,
            supports=varies or bool(kernel.supports or self._supports or kernel.rules or kernel.device.lack),
            packs=kernel.pack is not None or None,
        )

    def _formula(self, request: _Request, payloads: list[_Bytes]) -> _Reply:
        if request["op"] in self._mistakes:
            return self._mistakes[request["op"]], []
        traced = self._traced[request["op"]]
        reply = traced.reference.answer(request, payloads)
        if "error" in reply[0]:
            return reply
        try:
            # Only now are the outputs known, and so whether a kernel's parameters fit.
            for kernel in traced.kernels:
                kernel.signature
        except TypeError as mistake:
            return _error_header(mistake, traced.callers), []
        return reply

    def _answer(self, op: str, kernel: _Kernel, params: SimpleNamespace) -> object:
        if kernel.device.lack:
            return {"absent": kernel.device.lack}
        if any(getattr(params, name) not in values for name, values in kernel.lists.items()):
            return "not among its params"
        for name, rule in kernel.rules.items():
            values = np.atleast_1d(rule(params)).tolist()
            if getattr(params, name) not in values:
                return {"instead": {name: values}}
        for supports, arguments in (self._supports, (params, op)), (kernel.supports, (params,)):
            try:
                verdict = True if supports is None else supports(*arguments)
            except BackendAbsent as lack:
                return {"absent": str(lack)}
            if verdict is None:
                raise TypeError("supports gave None: return True, or the reason why not")
            if isinstance(verdict, str) or not verdict:
                return verdict or "not supported"
        return (kernel.precision(params) or {}) if callable(kernel.precision) else True

    def _place(self, device: _Device, request: _Request, payloads: list[_Bytes]) -> dict[str, _Operand]:
        """Puts the payloads in the device's memory."""
        operands, memories = {}, {}
        for name, tensor in request["tensors"].items():
            operand = operands[name] = _Operand(name, tensor, name in request["outputs"])
            if "kept" in tensor:
                operand.memory = self._kept[tensor["kept"]].on(device)
                continue
            index, keep = tensor["payload"], tensor.get("keep")
            if index not in memories:
                size = len(payloads[index])
                held = None if keep is None else self._kept.get(keep)
                memories[index] = device.memory(size, operand.slack) if held is None else held.on(device)
                memories[index].write(payloads[index])
                if keep is not None:
                    self._kept[keep] = _Kept(size, device, memories[index])
            operand.memory = memories[index]
        return operands

    def _packed(self, kernel: _Kernel, request: _Request, operands: dict[str, _Operand]) -> dict[str, object]:
        if kernel.pack is None or "w" not in operands:
            return {}
        w = request["tensors"]["w"]
        packs = self._kept[w["keep"] if "keep" in w else w["kept"]].packs
        key = id(kernel), w["dtype"], w["offset"], w.get("row_stride"), *w["shape"]
        if key not in packs:
            packs[key] = kernel.pack(kernel.device.copy_of(operands["w"]), SimpleNamespace(**request["params"]))
        return {"packed": packs[key]}

    def _run(self, kernel: _Kernel, request: _Request, payloads: list[_Bytes]) -> _Reply:
        operands, outputs = self._place(kernel.device, request, payloads), request["outputs"]
        packed = self._packed(kernel, request, operands)
        device_ms = kernel.run(_Call(operands, request["params"], request.get("repeat"), packed))
        sent = {name: payloads[tensor["payload"]] for name, tensor in request["tensors"].items() if "payload" in tensor}
        written = [operands[name].memory for name in outputs]
        inputs = [name for name in sent if operands[name].memory not in written]
        after = {name: operands[name].memory.read() for name in outputs + inputs}
        for name in after:
            operands[name].check_slack(sent[name], after[name])
        changed = [name for name in inputs if not np.array_equal(sent[name], after[name])]
        return _given(changed=changed or None, device_ms=device_ms), [after[name] for name in outputs + changed]


def _joined(labels: Iterable[str | None]) -> str | None:
    return " and ".join(dict.fromkeys(filter(None, labels))) or None


def _with_operands(dtype: str, precision: _Precision | None) -> _Precision:
    if callable(precision):
        return lambda params: {"operands": dtype, **(precision(params) or {})}
    return {"operands": dtype, **(precision or {})}


class RequiresRecapture(Exception):
    """For a paged capture's `replay` to raise when the table is not the one that was captured."""


class _EngineServer:
    """Keeps the objects that an engine has made, each under its handle. The engine itself has handle 0."""

    MAKERS = ("load", "new_sequence", "capture_paged")

    def __init__(self, engine: object, hello: _Header) -> None:
        self.objects = {0: engine}
        self.hello = hello
        self.last_handle = 0

    @staticmethod
    def methods(target: object) -> list[str]:
        names = [name for name in dir(target) if not name.startswith("_")]
        return [name for name in names if inspect.isroutine(getattr(target, name))]

    def reply(self, request: _Request, payloads: list[_Bytes]) -> _Reply:
        if request["type"] == "hello":
            return {**self.hello, "methods": self.methods(self.objects[0])}, []
        if request["type"] != "call":
            raise ValueError(f"an engine takes no request of the type {request['type']}")
        method, target = request["method"], self.objects[request["handle"]]
        arguments = [*request["args"], *(payload.view("<f4") for payload in payloads)]
        if method == "dispose":
            del self.objects[request["handle"]]
        try:
            result = getattr(target, method)(*arguments)
        except Exception as error:
            return {**_error_header(error), **self.length(target)}, []
        header, arrays = self.describe(method, result)
        return {**self.length(target), **header}, [np.ascontiguousarray(array, "<f4").ravel() for array in arrays]

    @staticmethod
    def length(target: object) -> _Header:
        return _given(length=getattr(target, "length", None))

    def describe(self, method: str, result: object) -> tuple[_Header, Iterable[object]]:
        if method in self.MAKERS:
            self.last_handle += 1
            self.objects[self.last_handle] = result
            sizes = _given(**{name: getattr(result, name, None) for name in ("vocab", "hidden", "length")})
            return {"value": {"handle": self.last_handle, "methods": self.methods(result), **sizes}}, []
        if method == "read_state":
            state = cast("Mapping[str, object]", result)
            return {"value": list(state)}, state.values()
        if method in ("greedy", "counters"):
            return {"value": result}, []
        return {}, [] if result is None or method in ("reset", "dispose", "release_weights") else [result]


def serve_engine(
    engine: object, name: str | None = None, *, precision: str | None = None, adapter: str | None = None
) -> None:
    """Answers `opdiff contracts --engine` with an object that has `load(request)`, and perhaps `counters()`."""
    server = _EngineServer(engine, _given(name=name, precision=precision, adapter=adapter))
    _serve("engine", server.reply)


_MODEL_TYPES = "lfm2 lfm2_moe qwen2 qwen3 qwen3_moe qwen3_5_text qwen3_5_moe_text llama deepseek_v4".split()
_FILE_DTYPES = {"torch.float32": "F32", "torch.float16": "F16", "torch.bfloat16": "BF16", "torch.int32": "I32"}


class _StageRecorder:
    """Forward hooks that copy a transformers decoder's values to the host, under opdiff's names for them."""

    def __init__(self, config: SimpleNamespace, tokens: int) -> None:
        self.config = config
        self.tokens = tokens
        self.stages: dict[str, torch.Tensor] = {}
        self.hooks: list[torch.utils.hooks.RemovableHandle] = []

    def keep(self, stage: str, tensor: torch.Tensor) -> None:
        rows = tensor[0] if tensor.ndim > 2 else tensor.reshape(self.tokens, -1)
        self.stages[stage] = rows.to("cpu", copy=True)

    def tap(self, parent: torch.nn.Module, paths: str, stage: str, take: _Take) -> None:
        """Keeps take(first input, output) of each of these modules that the parent has. "" is the parent."""
        modules = dict(parent.named_modules())
        for module in [modules[path] for path in paths.split("|") if path in modules]:
            hook = module.register_forward_hook(lambda _, args, y: self.keep(stage, take(args and args[0], y)))
            self.hooks.append(hook)

    def watch(self, decoder: torch.nn.Module) -> None:
        self.tap(decoder, "embed_tokens", "embedding", _output)
        self.tap(decoder, "hc_head", "hc_head.input", _output)
        self.tap(decoder, "norm|embedding_norm", "final_norm", _output)
        own = self.deepseek_taps() if self.config.model_type == "deepseek_v4" else self.decoder_taps()
        if self.config.model_type in ("deepseek_v4", "qwen3_5_moe_text"):
            # Without a shared expert, the sum is the stage "ffn".
            own.append(("mlp.experts", "moe.sum", _output))
        for index, layer in enumerate(cast("torch.nn.ModuleList", decoder.layers)):
            for paths, stage, take in self.common_taps() + own:
                self.tap(layer, paths, f"layers.{index}.{stage}", take)

    @staticmethod
    def common_taps() -> list[tuple[str, str, _Take]]:
        return [
            ("input_layernorm|operator_norm", "mixer_norm", _output),
            ("self_attn|conv|linear_attn", "mixer", _output),
            ("post_attention_layernorm|ffn_norm", "ffn_norm", _output),
            ("mlp.gate_proj|feed_forward.w1", "mlp.gate", _output),
            ("mlp.up_proj|feed_forward.w3", "mlp.up", _output),
            ("mlp.down_proj|feed_forward.w2", "mlp.hidden", _input),
            ("mlp.gate|feed_forward.gate", "moe.router", _output),
            ("mlp.gate|feed_forward.gate", "moe.weights", lambda x, y: y[1]),
            ("mlp.gate|feed_forward.gate", "experts", lambda x, y: y[2]),
            ("mlp.shared_expert.down_proj|mlp.shared_experts.down_proj", "shared.hidden", _input),
            ("mlp.shared_expert.down_proj|mlp.shared_experts.down_proj", "shared.down", _output),
            ("mlp|feed_forward", "ffn", _output),
            ("", "out", _output),
        ]

    def decoder_taps(self) -> list[tuple[str, str, _Take]]:
        def half_of_each_head(half: int) -> _Take:
            return lambda x, y: y.reshape(*y.shape[:-1], self.config.num_attention_heads, 2, -1)[..., half, :]

        if self.config.model_type.startswith("qwen3_5"):
            queries_and_context = [
                ("self_attn.q_proj", "attn.q_proj", half_of_each_head(0)),
                ("self_attn.q_proj", "attn.gate", half_of_each_head(1)),
                ("self_attn.o_proj", "attn.gated", _input),
            ]
        else:
            queries_and_context = [
                ("self_attn.q_proj", "attn.q_proj", _output),
                ("self_attn.o_proj|self_attn.out_proj", "attn.context", _input),
            ]
        return queries_and_context + [
            ("self_attn.k_proj", "attn.k_proj", _output),
            ("self_attn.v_proj", "attn.v_proj", _output),
            ("self_attn.q_norm|self_attn.q_layernorm", "attn.q_norm", _output),
            ("self_attn.k_norm|self_attn.k_layernorm", "attn.k_norm", _output),
            ("conv.in_proj", "conv.b", lambda x, y: y.chunk(3, -1)[0]),
            ("conv.in_proj", "conv.c", lambda x, y: y.chunk(3, -1)[1]),
            ("conv.in_proj", "conv.z", lambda x, y: y.chunk(3, -1)[2]),
            ("conv.out_proj", "conv.gated", _input),
            *[(f"linear_attn.in_proj_{name}", f"delta.{name}", _output) for name in ("qkv", "a", "b", "z")],
            ("linear_attn.norm", "delta.context", _input),
            ("linear_attn.out_proj", "delta.gated", _input),
            ("post_attention_layernorm|ffn_norm", "residual", _input),
        ]

    def deepseek_taps(self) -> list[tuple[str, str, _Take]]:
        def all_picks(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            """transformers leaves out the columns that a short prompt cannot fill."""
            picks = y.new_full((self.tokens, self.config.index_topk), -1)
            picks[:, : y.shape[-1]] = y[0]
            return picks

        return [
            ("attn_hc", "hc_attn.input", lambda x, y: y[2]),
            ("self_attn.q_a_proj", "attn.q_a", _output),
            ("self_attn.q_a_norm", "attn.qr", _output),
            ("self_attn.q_b_proj", "attn.q_b", _output),
            ("self_attn.kv_proj", "attn.kv_proj", _output),
            ("self_attn.kv_norm", "attn.kv_norm", _output),
            ("self_attn.compressor.indexer", "selected", all_picks),
            ("self_attn.o_a_proj", "attn.unturned", _input),
            ("self_attn.o_b_proj", "attn.mid", _input),
            ("ffn_hc", "residual", _input),
            ("ffn_hc", "hc_ffn.input", lambda x, y: y[2]),
        ]

    def stop(self) -> None:
        while self.hooks:
            self.hooks.pop().remove()


def _input(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x


def _output(x: torch.Tensor, y: torch.Tensor | tuple[torch.Tensor, ...]) -> torch.Tensor:
    return y[0] if isinstance(y, tuple) else y


def _text_decoder(model: torch.nn.Module) -> torch.nn.Module:
    """The module with the embedding and the layers, under whatever head, other towers or wrapper."""
    for module in model.modules():
        if hasattr(module, "embed_tokens") and getattr(module.config, "model_type", None) in _MODEL_TYPES:
            return module
    name = getattr(getattr(model, "config", None), "model_type", type(model).__name__)
    raise ValueError(f"write_stages does not know {name}. Its text model must be one of {', '.join(_MODEL_TYPES)}")


def _write_safetensors(path: str | os.PathLike[str], tensors: Mapping[str, torch.Tensor]) -> None:
    import torch

    header: _Header = {"__metadata__": {"opdiff_stages": "1"}}
    payloads, end = [], 0
    for name, tensor in tensors.items():
        if str(tensor.dtype) not in _FILE_DTYPES:
            tensor = tensor.float() if tensor.is_floating_point() else tensor.int()
        payloads.append(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
        start, end = end, end + payloads[-1].nbytes
        header[name] = {"dtype": _FILE_DTYPES[str(tensor.dtype)], "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *(payload.data for payload in payloads)])


def write_stages(
    model: torch.nn.Module,
    input_ids: Sequence[int] | NDArray[np.integer] | torch.Tensor,
    path: str | os.PathLike[str],
    *,
    generate: int = 0,
) -> list[str]:
    """Runs a loaded transformers model on one prompt, and writes its stages for `opdiff model --compare`.

    Each stage keeps the type that it was computed in. `generate` adds that many greedy tokens, stepped through the
    model's cache. Gives the names that it wrote, and leaves the model as it was.
    """
    import torch

    decoder = _text_decoder(model)
    config = cast(SimpleNamespace, decoder.config)
    prompt = torch.as_tensor(input_ids).cpu()
    prompt = prompt[0] if prompt.ndim == 2 and len(prompt) == 1 else prompt
    if prompt.ndim != 1 or len(prompt) == 0 or prompt.is_floating_point():
        raise ValueError(f"input_ids must be the integers of one prompt, not {prompt.dtype} {list(prompt.shape)}")
    if prompt.min() < 0 or prompt.max() >= config.vocab_size:
        raise ValueError(f"input_ids must lie from 0 to {config.vocab_size - 1}")
    if generate > 0 and cast("_Function", model.get_output_embeddings)() is None:
        raise ValueError(f"{type(model).__name__} has no head to generate with: load it with AutoModelForCausalLM")

    # Offloaded weights lie on "meta", and accelerate then moves the inputs itself.
    weight = cast("torch.nn.Embedding", decoder.embed_tokens).weight
    device = "cpu" if weight.is_meta else weight.device

    def forward(tokens: torch.Tensor, cache: object = None) -> SimpleNamespace:
        batch = tokens.to(device, torch.long).reshape(1, -1)
        result = model(input_ids=batch, past_key_values=cache, use_cache=generate > 1, return_dict=True)
        return SimpleNamespace(**result)

    recorder = _StageRecorder(config, len(prompt))
    modes = {module: module.training for module in model.modules()}
    rows: list[torch.Tensor] = []
    try:
        model.eval()
        recorder.watch(decoder)
        with torch.no_grad():
            result = forward(prompt)
            recorder.stop()
            if hasattr(result, "logits"):
                recorder.keep("logits", result.logits)
            for step in range(generate):
                result = forward(rows[-1].argmax(), result.past_key_values) if step > 0 else result
                rows.append(result.logits[0, -1].cpu())
    finally:
        recorder.stop()
        for module, training in modes.items():
            module.training = training

    stages = {"input_ids": prompt, **recorder.stages}
    if rows:
        stages.update(greedy=torch.stack(rows).argmax(-1), greedy_logits=torch.stack(rows))
    _write_safetensors(path, stages)
    return list(stages)


# Under opdiff, even a print before `serve` must stay out of the frames.
if "OPDIFF_WIRE" in os.environ:
    _take_streams()
    # The file starts several times in a run, and a tensor that it draws must be the same in each.
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)
