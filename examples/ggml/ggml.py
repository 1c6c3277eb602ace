"""ggml's C API through ctypes, as of ggml 0.12 (llama.cpp build 9222)."""

import ctypes as C
import functools
import os
import shutil
import sys
from pathlib import Path
from typing import Any, Callable

import numpy as np

INSTALL = "install conda-forge's llama.cpp, and set LLAMA_CPP to its prefix"
TYPES = dict(f32=0, f16=1, q4_0=2, q4_1=3, q5_0=6, q5_1=7, q8_0=8, q2_k=10, q3_k=11, q4_k=12, q5_k=13, q6_k=14)
TYPES.update(iq4_nl=20, iq4_xs=23, i32=26, bf16=30, mxfp4=39, nvfp4=40)
PREC_F32 = 10
NUMPY_TYPES = {0: np.float32, 1: np.float16, 26: np.int32, 30: np.uint16}


class Tensor(C.Structure):
    """`ne` and `nb` are the sizes and the strides in bytes, fastest axis first: the reverse of numpy's order."""

    def array(self) -> np.ndarray:
        """A view of its memory. Quant blocks are bytes."""
        memory = (C.c_byte * call("nbytes", C.c_size_t, self)).from_address(self.data)
        if self.type not in NUMPY_TYPES:
            return np.frombuffer(memory, np.uint8).reshape(*self.ne[:0:-1], -1)
        return np.ndarray(self.ne[::-1], NUMPY_TYPES[self.type], memory, strides=self.nb[::-1])


Tensor._fields_ = [
    ("type", C.c_int),
    ("buffer", C.c_void_p),
    ("ne", C.c_int64 * 4),
    ("nb", C.c_size_t * 4),
    ("op", C.c_int),
    ("op_params", C.c_int32 * 16),
    ("flags", C.c_int32),
    ("src", C.POINTER(Tensor) * 10),
    ("view_src", C.POINTER(Tensor)),
    ("view_offs", C.c_size_t),
    ("data", C.c_void_p),
    ("name", C.c_char * 64),
]


class InitParams(C.Structure):
    _fields_ = [("mem_size", C.c_size_t), ("mem_buffer", C.c_void_p), ("no_alloc", C.c_bool)]


@functools.cache
def library(name: str) -> C.CDLL:
    """From the prefix in LLAMA_CPP, or else from that of the llama-cli on the path."""
    program = shutil.which("llama-cli")
    prefix = os.environ.get("LLAMA_CPP") or (program and Path(program).resolve().parent.parent)
    path = Path(prefix or ".", "lib", f"lib{name}.{'dylib' if sys.platform == 'darwin' else 'so'}")
    if not (prefix and path.exists()):
        raise FileNotFoundError(f"there is no {path if prefix else path.name}: {INSTALL}")
    return C.CDLL(str(path))


def c_argument(value: object) -> object:
    if isinstance(value, Tensor):
        return C.byref(value)
    if isinstance(value, float):
        return C.c_float(value)
    return C.c_int64(value) if isinstance(value, int) else value


def call(name: str, result: type | None, *arguments: object) -> Any:
    """ggml_NAME(...). A float parameter needs a Python float."""
    function = getattr(library("ggml-cpu"), f"ggml_{name}")
    function.restype = result
    return function(*map(c_argument, arguments))


class Graph:
    """In a `with` block, `graph.mul_mat(a, b)` is ggml_mul_mat(ctx, a, b), and so on for every op."""

    # Only the pages that are used take memory.
    ARENA_BYTES = 4 << 30

    def __enter__(self) -> "Graph":
        self.context = C.c_void_p(call("init", C.c_void_p, InitParams(self.ARENA_BYTES, None, False)))
        return self

    def __exit__(self, *_: object) -> None:
        call("free", None, self.context)

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        return lambda *arguments: call(op, C.POINTER(Tensor), self.context, *arguments).contents

    def tensor(self, array: np.ndarray, block_type: str | None = None) -> Tensor:
        """A copy. With `block_type`, the array may hold the bytes of quant blocks."""
        sizes = [*array.shape[::-1], 1, 1, 1][:4]
        if array.dtype == np.uint8:
            kind = TYPES[block_type]
            sizes[0] = sizes[0] // call("type_size", C.c_size_t, kind) * call("blck_size", C.c_int64, kind)
        else:
            kind = next(kind for kind, dtype in NUMPY_TYPES.items() if dtype == array.dtype)
        tensor = self.new_tensor_4d(kind, *sizes)
        dense = np.ascontiguousarray(array)
        C.memmove(tensor.data, dense.ctypes.data, dense.nbytes)
        return tensor

    def compute(self, result: Tensor) -> np.ndarray:
        """On the CPU backend, with one thread."""
        graph = C.c_void_p(call("new_graph", C.c_void_p, self.context))
        call("build_forward_expand", None, graph, result)
        status = call("graph_compute_with_ctx", C.c_int, self.context, graph, 1)
        if status != 0:
            raise RuntimeError(f"ggml_graph_compute gave status {status}")
        return result.array().copy()
