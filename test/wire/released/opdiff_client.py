"""The Python side of opdiff's wire protocol, version 1. One file, which needs only numpy.

    from opdiff_client import Backend

    backend = Backend("my-kernels")

    @backend.op
    def matvec(t, p):
        t.y = t.w @ t.x

    backend.serve()

Then: opdiff run --backend 'exec:python my_backend.py'
"""

import functools
import inspect
import json
import os
import struct
import sys
import traceback
from types import SimpleNamespace

import numpy as np

__all__ = ["Backend", "RequiresRecapture", "from_bf16", "serve_engine", "to_bf16"]

_MAGIC = b"OPD\x01"
# numpy has no bf16, so those are held as their bits. Quant blocks are bytes.
_DTYPES = {"f32": "<f4", "f16": "<f2", "bf16": "<u2", "i32": "<i4"}


def from_bf16(bits):
    """The f32 values of bf16 bits."""
    return (np.asarray(bits).astype(np.uint32) << 16).view(np.float32)


def to_bf16(values):
    """The bits of the nearest bf16, with ties to even."""
    values = np.asarray(values, np.float32)
    bits = values.view(np.uint32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16)


@functools.lru_cache(maxsize=None)
def _take_streams():
    """Keeps stdin and stdout for frames. What anything prints from here on, even C code, goes to stderr."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    return streams


def _read_exactly(stream, length):
    data = np.empty(length, np.uint8)
    if stream.readinto(data) != length:
        raise EOFError("opdiff went away in the middle of a frame")
    return data


def _read_frame(stream):
    """The header and the payloads of the next frame, or None at the end."""
    magic = stream.read(4)
    if not magic:
        return None
    if magic != _MAGIC:
        sys.exit(f"this opdiff_client.py speaks version 1, and got {magic!r}. Use the copy that comes with opdiff")
    (length,) = struct.unpack("<I", _read_exactly(stream, 4))
    header = json.loads(_read_exactly(stream, length).tobytes())
    return header, [_read_exactly(stream, size) for size in header.get("payloads", [])]


def _plain(value):
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be sent as JSON")


def _encode_frame(header, payloads=()):
    lengths = [payload.nbytes for payload in payloads]
    text = json.dumps({**header, "payloads": lengths}, default=_plain, allow_nan=False).encode()
    return [_MAGIC, struct.pack("<I", len(text)), text, *payloads]


def _error_header(error):
    """The message names the innermost line of the main script, or else the innermost outside this file."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    folder = os.path.dirname(os.path.abspath(sys.argv[0]))
    own = [frame for frame in frames if os.path.dirname(os.path.abspath(frame.filename)) == folder] or frames
    place = f" (at {os.path.relpath(own[-1].filename)}:{own[-1].lineno})" if own else ""
    name = type(error).__name__
    return {"error": f"{name}: {error}{place}", "name": name}


def _serve(role, handlers):
    """Answers each request with the handler of its type, until opdiff closes stdin."""
    if "OPDIFF_WIRE" not in os.environ and sys.stdin.isatty():
        sys.exit(f"opdiff starts this program itself: give it --{role} 'exec:python {sys.argv[0]}'")
    source, sink = _take_streams()
    while (frame := _read_frame(source)) is not None:
        request, payloads = frame
        try:
            if request.get("role", role) != role:
                raise ValueError(f"this program is for --{role}, not --{request['role']}")
            pieces = _encode_frame(*handlers[request["type"]](request, payloads))
        except Exception as error:
            pieces = _encode_frame(_error_header(error))
        sink.writelines(pieces)
        sink.flush()


def _given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def _array(tensor, payload):
    *outer, cols = tensor["shape"]
    if tensor["dtype"] not in _DTYPES:
        return payload.reshape(*outer, -1)
    rows = payload.view(_DTYPES[tensor["dtype"]]).reshape(*outer, tensor.get("row_stride", cols))
    return rows[..., :cols]


class Tensors:
    """A call's operands, as attributes. Inputs are read-only, and `t.y = values` fills the output `y`."""

    def __init__(self, request, payloads):
        absent = [name[4:] for name, value in request["params"].items() if name.startswith("has_") and not value]
        vars(self).update(dict.fromkeys(absent))
        for name, tensor in request["tensors"].items():
            array = _array(tensor, payloads[tensor["payload"]])
            array.flags.writeable = name in request["outputs"]
            vars(self)[name] = array

    def __getattr__(self, name):
        raise AttributeError(f"there is no operand {name}, only {', '.join(vars(self))}")

    def __setattr__(self, name, values):
        array = getattr(self, name)
        is_float = np.asarray(values).dtype.kind == "f"
        array[...] = to_bf16(values) if array.dtype == np.uint16 and is_float else values


class Backend:
    """Kernels for `opdiff run` and `opdiff model`.

    accepts    the values that it takes of each convention: {"act_type": ["f32", "f16"]}
    supports   a function of (params, op) that gives True, or the reason why not
    precision  {"operands": "bf16"}, or a function of the params that gives it
    adapter    what it runs on, for reports
    gpu        True gets a GPU's allowance for sin and cos
    """

    def __init__(self, name=None, *, accepts=None, supports=None, precision=None, adapter=None, gpu=None):
        name = name or os.path.splitext(os.path.basename(sys.argv[0]))[0]
        self._hello = _given(name=name, accepts=accepts, adapter=adapter, gpu=gpu)
        self._supports = supports
        self._precision = precision
        self._kernels = {}

    def op(self, run=None, *, name=None, accepts=None, supports=None, precision=None):
        """Decorates a function of (tensors, params) that is named after its op. `supports` gets the params."""
        if run is None:
            return functools.partial(self.op, name=name, accepts=accepts, supports=supports, precision=precision)
        precision = self._precision if precision is None else precision
        kernel = SimpleNamespace(run=run, accepts=accepts, supports=supports, precision=precision)
        self._kernels[name or run.__name__] = kernel
        return run

    def serve(self):
        """Answers opdiff until it is done."""
        _serve("backend", {"hello": self._greet, "supports": self._answer_all, "run": self._run})

    def _greet(self, request, payloads):
        ops = {}
        for op, kernel in self._kernels.items():
            varies = callable(kernel.precision)
            asks = varies or bool(kernel.supports or self._supports)
            ops[op] = _given(accepts=kernel.accepts, precision=None if varies else kernel.precision, supports=asks)
        return {**self._hello, "ops": ops}, []

    def _answer_all(self, request, payloads):
        return {"answers": [self._answer(request["op"], SimpleNamespace(**case)) for case in request["cases"]]}, []

    def _answer(self, op, params):
        kernel = self._kernels[op]
        for supports, arguments in (self._supports, (params, op)), (kernel.supports, (params,)):
            verdict = True if supports is None else supports(*arguments)
            if verdict is None:
                raise TypeError("supports gave None: return True, or the reason why not")
            if isinstance(verdict, str) or not verdict:
                return verdict or "not supported"
        return (kernel.precision(params) or {}) if callable(kernel.precision) else True

    def _run(self, request, payloads):
        self._kernels[request["op"]].run(Tensors(request, payloads), SimpleNamespace(**request["params"]))
        return {}, [payloads[request["tensors"][name]["payload"]] for name in request["outputs"]]


class RequiresRecapture(Exception):
    """For a paged capture's `replay` to raise when the table is not the one that was captured."""


class _EngineServer:
    """Keeps the objects that an engine has made, each under its handle. The engine itself has handle 0."""

    MAKERS = ("load", "new_sequence", "capture_paged")

    def __init__(self, engine, hello):
        self.objects = {0: engine}
        self.hello = hello
        self.last_handle = 0

    @staticmethod
    def methods(target):
        names = [name for name in dir(target) if not name.startswith("_")]
        return [name for name in names if inspect.isroutine(getattr(target, name))]

    def greet(self, request, payloads):
        return {**self.hello, "methods": self.methods(self.objects[0])}, []

    def call(self, request, payloads):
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
    def length(target):
        return _given(length=getattr(target, "length", None))

    def describe(self, method, result):
        if method in self.MAKERS:
            self.last_handle += 1
            self.objects[self.last_handle] = result
            sizes = _given(**{name: getattr(result, name, None) for name in ("vocab", "hidden", "length")})
            return {"value": {"handle": self.last_handle, "methods": self.methods(result), **sizes}}, []
        if method == "read_state":
            return {"value": list(result)}, result.values()
        if method in ("greedy", "counters"):
            return {"value": result}, []
        return {}, [] if result is None or method in ("reset", "dispose", "release_weights") else [result]


def serve_engine(engine, name=None, *, precision=None, adapter=None):
    """Answers `opdiff contracts --engine` with an object that has `load(request)`, and perhaps `counters()`."""
    server = _EngineServer(engine, _given(name=name, precision=precision, adapter=adapter))
    _serve("engine", {"hello": server.greet, "call": server.call})


# Under opdiff, even a print before `serve` must stay out of the frames.
if "OPDIFF_WIRE" in os.environ:
    _take_streams()
