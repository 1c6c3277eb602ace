"""The Python side of opdiff's wire protocol, version 1. One file, which needs only numpy.

    from opdiff_client import Backend

    backend = Backend("my-kernels")

    @backend.op
    def matvec(t, p):
        t.y = t.w @ t.x

    backend.serve()

Then: opdiff run --backend 'exec:python my_backend.py'

`write_stages` alone needs torch: it records a transformers model for `opdiff model --compare`.
"""

import functools
import inspect
import json
import os
import struct
import sys
import traceback
from types import SimpleNamespace
from typing import TYPE_CHECKING, Callable, Literal, NoReturn, Sequence

import numpy as np

if TYPE_CHECKING:
    import torch

__all__ = ["Backend", "BackendAbsent", "RequiresRecapture", "absent", "serve_engine", "write_stages"]
__all__ += ["from_bf16", "from_fp8", "from_ue8m0", "to_bf16", "to_fp8", "to_ue8m0"]

_MAGIC = b"OPD\x01"
# The floats that numpy lacks are held as their bits. Quant blocks, and codes with scale tensors, are bytes.
_DTYPES = {"f32": "<f4", "f16": "<f2", "bf16": "<u2", "i32": "<i4", "fp8_e4m3": "u1", "fp8_e5m2": "u1", "ue8m0": "u1"}


def __getattr__(name):
    if name != "Input":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from opdiff_torch.inputs import Input

    return Input


def from_bf16(bits):
    """The f32 values of bf16 bits."""
    return (np.asarray(bits).astype(np.uint32) << 16).view(np.float32)


def to_bf16(values):
    """The bits of the nearest bf16, with ties to even."""
    values = np.asarray(values, np.float32)
    bits = values.view(np.uint32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16)


def from_fp8(bits, dtype="fp8_e4m3"):
    """The f32 values of FP8 bits. `dtype` may go on, as a w_type such as fp8_e5m2_block does."""
    wide = np.asarray(bits).astype(np.uint16)
    if dtype.startswith("fp8_e5m2"):
        return (wide << 8).view(np.float16).astype(np.float32)
    # With its fields in an f16's places, an e4m3 is 256 times too small.
    values = ((wide & 0x80) << 8 | (wide & 0x7F) << 7).view(np.float16).astype(np.float32) * 256
    return np.where(wide & 0x7F == 0x7F, np.float32("nan"), values)


def to_fp8(values, dtype="fp8_e4m3"):
    """The bits of the nearest FP8, with ties to even. It saturates."""
    values = np.asarray(values, np.float32)
    sizes = from_fp8(np.arange(0x7C if dtype.startswith("fp8_e5m2") else 0x7F), dtype)
    ties = (sizes[:-1] + sizes[1:]) / 2
    below, above = (np.searchsorted(ties, np.abs(values), side) for side in ("left", "right"))
    codes = np.where(np.isnan(values), 0x7F, np.where(below % 2 == 0, below, above))
    return (codes | np.signbit(values) << 7).astype(np.uint8)


def from_ue8m0(bits):
    """The f32 powers of two of ue8m0 bits."""
    bits = np.asarray(bits).astype(np.uint32)
    return (bits << 23 | np.where(bits % 255 == 0, 1 << 22, 0)).astype(np.uint32).view(np.float32)


def to_ue8m0(values):
    """The bits of the power of two at or above each positive value."""
    return ((np.asarray(values, np.float32).view(np.uint32) + 0x7FFFFF) >> 23).astype(np.uint8)


def _stored(name, dtype, values):
    """What an operand of this type holds for these floats."""
    if dtype not in _DTYPES:
        raise TypeError(f"{name} is {dtype}: assign its bytes, as uint8, and not floats")
    if dtype.startswith("fp8"):
        return to_fp8(values, dtype)
    return {"bf16": to_bf16, "ue8m0": to_ue8m0}.get(dtype, np.asarray)(values)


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

    __slots__ = ("_described", "__dict__")

    def __init__(self, request, payloads):
        object.__setattr__(self, "_described", request["tensors"])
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
        array[...] = _stored(name, self._described[name]["dtype"], values) if is_float else values


class Backend:
    """Kernels for `opdiff run` and `opdiff model`.

    accepts    the values that it takes of each convention: {"act_type": ["f32", "f16"]}
    supports   a function of (params, op) that gives True, or the reason why not
    precision  {"operands": "bf16"}, or a function of the params that gives it
    adapter    what it runs on, for reports
    gpu        True gets a GPU's allowance for sin, cos and f16
    """

    def __init__(self, name=None, *, accepts=None, supports=None, precision=None, adapter=None, gpu=None):
        name = name or os.path.splitext(os.path.basename(sys.argv[0]))[0]
        self._hello = _given(name=name, accepts=accepts, adapter=adapter, gpu=gpu)
        self._supports = supports
        self._precision = precision
        self._kernels = {}
        self._references = {}

    def op(self, run=None, *, name=None, accepts=None, params=None, supports=None, precision=None):
        """Decorates a function of (tensors, params) that is named after its op. `supports` gets the params.

        params  the shapes that it takes: {"head_dim": [64, 128], "value_dim": lambda p: p.key_dim}
        """
        declared = dict(accepts=accepts, params=params, supports=supports, precision=precision)
        if run is None:
            return functools.partial(self.op, name=name, **declared)
        kernel = SimpleNamespace(run=run, **declared)
        kernel.precision = self._precision if precision is None else precision
        kernel.rules = {key: taken for key, taken in (params or {}).items() if callable(taken)}
        kernel.lists = {key: taken for key, taken in (params or {}).items() if not callable(taken)}
        self._kernels[name or run.__name__] = kernel
        return run

    def check(self, name, kernel, reference, *, inputs, dtype=None, device=None, sizes=None, precision=None,
              supports=None, strided=False):
        """Makes an op of a PyTorch function or module, and checks the kernel against it."""
        import torch
        from opdiff_torch import check, inputs as described
        from opdiff_torch.reference import Reference

        dtype, device = dtype or torch.float32, torch.device(device or "cpu")
        traced = self._references[name] = Reference(name, reference, inputs, dtype, sizes)
        act_type = described.FLOAT_TYPES[dtype]
        accepts = {"act_type": [act_type], "strided": [False, True] if strided else [False]}
        precision = {"operands": act_type, **(precision or {})}
        run = functools.partial(check.run, traced, reference, kernel, device)
        self.op(run, name=name, accepts=accepts, supports=supports, precision=precision)
        if device.type != "cpu":
            self._hello["gpu"] = True

    def pytest(
        self,
        *,
        level: "Literal['quick', 'default', 'full'] | None" = None,
        seed: "int | Literal['random'] | None" = None,
        flags: Sequence[str] = (),
    ) -> Callable[..., None]:
        """`test_kernels = backend.pytest()` gives pytest a test for each kernel. `flags` go to `opdiff run`."""
        if isinstance(flags, str):
            raise TypeError(f"flags is a list of words, such as {flags.split()}")
        if "pytest" not in sys.modules:
            return lambda: sys.exit("backend.pytest() gives tests, which only pytest can run")
        from opdiff_pytest import tests_of

        options = [f"--{name}={value}" for name, value in _given(level=level, seed=seed).items()]
        return tests_of(self, [*options, *flags])

    def _kernel_names(self) -> "list[tuple[str, str | None]]":
        """Each kernel's op, and its own name if the hello gives it one."""
        return [(op, None) for op in self._kernels]

    def serve(self) -> None:
        """Answers opdiff until it is done. In a file that pytest imports, it does nothing."""
        if not _under_pytest():
            self._answer_opdiff()

    def _answer_opdiff(self) -> None:
        handlers = {"hello": self._greet, "supports": self._answer_all, "run": self._run}
        _serve("backend", {**handlers, "formula": lambda r, payloads: self._references[r["op"]].answer(r, payloads)})

    def _greet(self, request, payloads):
        ops = {}
        for op, kernel in self._kernels.items():
            varies = callable(kernel.precision)
            asks = varies or bool(kernel.supports or self._supports or kernel.rules)
            precision = None if varies else kernel.precision
            ops[op] = _given(accepts=kernel.accepts, params=kernel.lists or None, precision=precision, supports=asks)
            if op in self._references:
                ops[op]["traced"] = self._references[op].axes
        return {**self._hello, "ops": ops}, []

    def _answer_all(self, request, payloads):
        return {"answers": [self._answer(request["op"], SimpleNamespace(**case)) for case in request["cases"]]}, []

    def _answer(self, op, params):
        kernel = self._kernels[op]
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

    def _run(self, request, payloads):
        if request["op"] in self._references:
            return self._kernels[request["op"]].run(request, payloads)
        places = {name: tensor["payload"] for name, tensor in request["tensors"].items()}
        written = [places[name] for name in request["outputs"]]
        # Native code writes through numpy's read-only flag.
        before = {name: payloads[place].copy() for name, place in places.items() if place not in written}
        self._kernels[request["op"]].run(Tensors(request, payloads), SimpleNamespace(**request["params"]))
        changed = [name for name, copy in before.items() if not np.array_equal(copy, payloads[places[name]])]
        return _given(changed=changed or None), [payloads[places[name]] for name in request["outputs"] + changed]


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


_MODEL_TYPES = "lfm2 lfm2_moe qwen2 qwen3 qwen3_moe qwen3_5_text qwen3_5_moe_text llama deepseek_v4".split()
_FILE_DTYPES = {"torch.float32": "F32", "torch.float16": "F16", "torch.bfloat16": "BF16", "torch.int32": "I32"}


class _StageRecorder:
    """Forward hooks that copy a transformers decoder's values to the host, under opdiff's names for them."""

    def __init__(self, config, tokens):
        self.config = config
        self.tokens = tokens
        self.stages = {}
        self.hooks = []

    def keep(self, stage, tensor):
        rows = tensor[0] if tensor.ndim > 2 else tensor.reshape(self.tokens, -1)
        self.stages[stage] = rows.to("cpu", copy=True)

    def tap(self, parent, paths, stage, take):
        """Keeps take(first input, output) of each of these modules that the parent has. "" is the parent."""
        modules = dict(parent.named_modules())
        for module in [modules[path] for path in paths.split("|") if path in modules]:
            hook = module.register_forward_hook(lambda _, args, y: self.keep(stage, take(args and args[0], y)))
            self.hooks.append(hook)

    def watch(self, decoder):
        self.tap(decoder, "embed_tokens", "embedding", _output)
        self.tap(decoder, "hc_head", "hc_head.input", _output)
        self.tap(decoder, "norm|embedding_norm", "final_norm", _output)
        own = self.deepseek_taps() if self.config.model_type == "deepseek_v4" else self.decoder_taps()
        if self.config.model_type in ("deepseek_v4", "qwen3_5_moe_text"):
            # Without a shared expert, the sum is the stage "ffn".
            own.append(("mlp.experts", "moe.sum", _output))
        for index, layer in enumerate(decoder.layers):
            for paths, stage, take in self.common_taps() + own:
                self.tap(layer, paths, f"layers.{index}.{stage}", take)

    @staticmethod
    def common_taps():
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

    def decoder_taps(self):
        def half_of_each_head(half):
            return lambda x, y: y.unflatten(-1, (self.config.num_attention_heads, 2, -1))[..., half, :]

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

    def deepseek_taps(self):
        def all_picks(x, y):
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

    def stop(self):
        while self.hooks:
            self.hooks.pop().remove()


def _input(x, y):
    return x


def _output(x, y):
    return y[0] if isinstance(y, tuple) else y


def _text_decoder(model):
    """The module with the embedding and the layers, under whatever head, other towers or wrapper."""
    for module in model.modules():
        if hasattr(module, "embed_tokens") and getattr(module.config, "model_type", None) in _MODEL_TYPES:
            return module
    name = getattr(getattr(model, "config", None), "model_type", type(model).__name__)
    raise ValueError(f"write_stages does not know {name}. Its text model must be one of {', '.join(_MODEL_TYPES)}")


def _write_safetensors(path, tensors):
    import torch

    header, payloads, end = {"__metadata__": {"opdiff_stages": "1"}}, [], 0
    for name, tensor in tensors.items():
        if str(tensor.dtype) not in _FILE_DTYPES:
            tensor = tensor.float() if tensor.is_floating_point() else tensor.int()
        payloads.append(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
        start, end = end, end + payloads[-1].nbytes
        header[name] = {"dtype": _FILE_DTYPES[str(tensor.dtype)], "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *payloads])


def write_stages(
    model: "torch.nn.Module",
    input_ids: "Sequence[int] | np.ndarray | torch.Tensor",
    path: "str | os.PathLike[str]",
    *,
    generate: int = 0,
) -> "list[str]":
    """Runs a loaded transformers model on one prompt, and writes its stages for `opdiff model --compare`.

    Each stage keeps the type that it was computed in. `generate` adds that many greedy tokens, stepped through the
    model's cache. Gives the names that it wrote, and leaves the model as it was.
    """
    import torch

    decoder = _text_decoder(model)
    prompt = torch.as_tensor(input_ids).cpu()
    prompt = prompt[0] if prompt.ndim == 2 and len(prompt) == 1 else prompt
    if prompt.ndim != 1 or len(prompt) == 0 or prompt.is_floating_point():
        raise ValueError(f"input_ids must be the integers of one prompt, not {prompt.dtype} {list(prompt.shape)}")
    if prompt.min() < 0 or prompt.max() >= decoder.config.vocab_size:
        raise ValueError(f"input_ids must lie from 0 to {decoder.config.vocab_size - 1}")
    if generate > 0 and model.get_output_embeddings() is None:
        raise ValueError(f"{type(model).__name__} has no head to generate with: load it with AutoModelForCausalLM")

    # Offloaded weights lie on "meta", and accelerate then moves the inputs itself.
    weight = decoder.embed_tokens.weight
    device = "cpu" if weight.is_meta else weight.device

    def forward(tokens, cache=None):
        batch = tokens.to(device, torch.long).reshape(1, -1)
        return model(input_ids=batch, past_key_values=cache, use_cache=generate > 1, return_dict=True)

    recorder = _StageRecorder(decoder.config, len(prompt))
    modes = {module: module.training for module in model.modules()}
    rows = []
    try:
        model.eval()
        recorder.watch(decoder)
        with torch.no_grad():
            result = forward(prompt)
            recorder.stop()
            if "logits" in result:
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
