"""Stock llama.cpp through ctypes, on one thread, with a look at each node that it computes."""

import ctypes as C
import sys
from typing import Any, Callable

import numpy as np

from ggml import Tensor, library

ON_NODE = C.CFUNCTYPE(C.c_bool, C.POINTER(Tensor), C.c_bool, C.c_void_p)
ON_LOG = C.CFUNCTYPE(None, C.c_int, C.c_char_p, C.c_void_p)
LOG_LEVEL_ERROR = 4


class ModelParams(C.Structure):
    _fields_ = [
        ("devices_and_overrides", C.c_void_p * 2),
        ("n_gpu_layers", C.c_int32),
        ("rest", C.c_byte * 52),
    ]


class ContextParams(C.Structure):
    _fields_ = [
        *[(name, C.c_uint32) for name in ("n_ctx", "n_batch", "n_ubatch", "n_seq_max", "n_rs_seq")],
        ("n_threads", C.c_int32),
        ("n_threads_batch", C.c_int32),
        ("context_rope_pooling_and_attention_types", C.c_int * 4),
        ("flash_attn_type", C.c_int),
        ("rope_and_defrag_settings", C.c_float * 8),
        ("cb_eval", ON_NODE),
        ("rest", C.c_byte * 56),
    ]


class Batch(C.Structure):
    _fields_ = [
        ("n_tokens", C.c_int32),
        ("token", C.c_void_p),
        ("embeddings_positions_and_sequences", C.c_void_p * 4),
        ("logits", C.c_void_p),
    ]


def call(name: str, result: type | None, *arguments: object) -> Any:
    function = getattr(library("llama"), f"llama_{name}")
    function.restype = result
    return function(*arguments)


@ON_LOG
def log_errors(level: int, text: bytes, _: int) -> None:
    if level == LOG_LEVEL_ERROR:
        sys.stderr.write(text.decode(errors="replace"))


class Llama:
    """One sequence of at most `length` tokens. `on_node` gets each node once it is computed, and may change it."""

    def __init__(self, path: str, length: int, flash_attention: bool = True) -> None:
        self.on_node: Callable[[Tensor], None] | None = None
        call("log_set", None, log_errors, None)
        call("backend_init", None)
        model_params = call("model_default_params", ModelParams)
        model_params.n_gpu_layers = 0
        self.model = C.c_void_p(call("model_load_from_file", C.c_void_p, path.encode(), model_params))
        if not self.model:
            raise ValueError(f"llama.cpp cannot load {path}")
        self.vocab: int = call("vocab_n_tokens", C.c_int32, C.c_void_p(call("model_get_vocab", C.c_void_p, self.model)))
        self.params = params = call("context_default_params", ContextParams)
        params.n_ctx = params.n_batch = params.n_ubatch = max(length, params.n_ubatch)
        params.n_threads = params.n_threads_batch = 1
        params.flash_attn_type = flash_attention
        params.cb_eval = ON_NODE(self.visit)
        self.context = C.c_void_p(call("init_from_model", C.c_void_p, self.model, params))
        if not self.context:
            raise ValueError(f"llama.cpp cannot make a context of {length} tokens for {path}")

    def visit(self, node: "C._Pointer[Tensor]", is_asking: bool, _: int) -> bool:
        if is_asking:
            return self.on_node is not None
        self.on_node(node.contents)
        return True

    def decode(self, tokens: list[int]) -> np.ndarray:
        """Goes on by these tokens, and gives the logits of each."""
        if not all(0 <= token < self.vocab for token in tokens):
            raise ValueError(f"tokens must be from 0 to {self.vocab - 1}")
        ids, wanted = np.array(tokens, np.int32), np.ones(len(tokens), np.int8)
        batch = Batch(n_tokens=len(tokens), token=ids.ctypes.data, logits=wanted.ctypes.data)
        status = call("decode", C.c_int32, self.context, batch)
        if status != 0:
            raise ValueError(f"llama_decode gave status {status}")
        logits = call("get_logits", C.POINTER(C.c_float), self.context)
        return np.ctypeslib.as_array(logits, (len(tokens), self.vocab)).copy()
