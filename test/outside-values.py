"""Writes outside-values.json: codes, and what other software decodes them to.

    LLAMA_CPP=<prefix of conda-forge's llama.cpp> python outside-values.py [rows] > outside-values.json

It needs numpy, torch, transformers, onnx and onnxruntime. More rows make a longer comparison, which is not kept.
"""

import ctypes
import json
import os
import sys

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1
random = np.random.default_rng(0)


def random_bytes(*shape):
    return random.integers(0, 256, shape, dtype=np.uint8)


def entry(source, dtype, values, **operands):
    """All arrays are written as their bytes, in hex. The values are f32."""
    arrays = {name: array.tobytes().hex() for name, array in operands.items()}
    return {"source": source, "dtype": dtype, "shape": values.shape, "operands": arrays, "values": values.tobytes().hex()}


def from_ggml(dtype, blocks, elements):
    library = ctypes.CDLL(os.path.join(os.environ["LLAMA_CPP"], "lib", "libggml-base.so"))
    values = np.empty((len(blocks), elements), np.float32)
    decode = getattr(library, f"dequantize_row_{dtype}")
    decode(ctypes.c_void_p(blocks.ctypes.data), ctypes.c_void_p(values.ctypes.data), ctypes.c_int64(values.size))
    return entry("ggml", dtype, values, w=blocks)


def iq4_xs():
    blocks = random_bytes(ROWS, 136)
    blocks[:, 1] &= 0xBF  # A finite scale.
    return from_ggml("iq4_xs", blocks, 256)


def nvfp4():
    blocks = random_bytes(2 * ROWS, 36)
    blocks[:, :4] &= 0x7F
    blocks[0, :4] = 0x00, 0x03, 0x7E, 0x7F
    return from_ggml("nvfp4", blocks, 64)


def from_torch(dtype, torch_type):
    codes = np.arange(256, dtype=np.uint8)[None]
    return entry("PyTorch", dtype, torch.from_numpy(codes).view(torch_type).float().numpy(), w=codes)


def mxfp4():
    """As gpt-oss's experts are loaded, which leaves each matrix transposed."""
    blocks, scales = random_bytes(1, 2 * ROWS, 2, 16), 120 + random_bytes(1, 2 * ROWS, 2) % 16
    [values] = convert_moe_packed_tensors(torch.from_numpy(blocks), torch.from_numpy(scales), dtype=torch.float32)
    return entry("transformers", "mxfp4_safetensors", values.T.contiguous().numpy(), w=blocks, w_scale_ue8m0=scales)


def int4(group):
    """The identity times the matrix, in three groups, so that a row of zero points is padded."""
    rows, cols = 2 * ROWS, 3 * group
    scales = random.uniform(-2, 2, (rows, 3)).astype(np.float32)
    operands = {"w": random_bytes(rows, 3, group // 2), "w_scale_act": scales, "w_zero": random_bytes(rows, 2)}
    sizes = {"K": cols, "N": rows, "bits": 4, "block_size": group}
    node = helper.make_node("MatMulNBits", ["x", *operands], ["y"], domain="com.microsoft", **sizes)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    stored = [numpy_helper.from_array(array, name) for name, array in operands.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph([node], "int4", [x], [y], stored), opset_imports=opsets, ir_version=10)
    [product] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": np.eye(cols, dtype=np.float32)})
    return entry("onnxruntime", f"int4_g{group}", np.ascontiguousarray(product.T), **operands)


entries = [
    iq4_xs(),
    nvfp4(),
    from_torch("fp8_e4m3", torch.float8_e4m3fn),
    from_torch("fp8_e5m2", torch.float8_e5m2),
    from_torch("ue8m0", torch.float8_e8m0fnu),
    mxfp4(),
    *(int4(group) for group in ([32] if ROWS == 1 else [32, 64, 128])),
]
json.dump(entries, sys.stdout, indent=2)
print()
