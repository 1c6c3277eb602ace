"""Runs the cases of `opdiff export` with only Python and numpy: python3 runner.py DIR OUTPUTS"""

from __future__ import annotations

import json
import struct
import sys
from pathlib import Path

import numpy as np

# The safetensors types that numpy has. Quantized operands are U8.
DTYPES = {"F32": "<f4", "F16": "<f2", "I32": "<i4", "U8": "|u1"}


def matvec(t: dict[str, np.ndarray], p: dict[str, float]) -> None:
    t["y"][...] = t["w"].astype(np.float32) @ t["x"].astype(np.float32)


def softmax(t: dict[str, np.ndarray], p: dict[str, float]) -> None:
    x = t["x"].astype(np.float32) * np.float32(p["scale"])
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    t["y"][...] = weights / weights.sum(axis=-1, keepdims=True)


KERNELS = {"matvec": matvec, "softmax": softmax}


class Unsupported(Exception):
    """The case is a skip, with this reason."""


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    del header["__metadata__"]
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] not in DTYPES:
            raise Unsupported(f"numpy has no {entry['dtype']}")
        first, end = entry["data_offsets"]
        tensors[name] = np.frombuffer(data[start + first : start + end], DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return tensors


def write_tensors(path: Path, tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    names = {code: name for name, code in DTYPES.items()}
    header: dict[str, object] = {"__metadata__": metadata}
    data = b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": names[tensor.dtype.str], "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def main(folder: Path, outputs: Path) -> None:
    manifest = json.loads((folder / "manifest.json").read_text("utf-8"))
    if manifest["version"] != 1:
        sys.exit(f"this runner reads exports of version 1, not {manifest['version']}")
    if outputs.resolve() == folder.resolve():
        sys.exit("outputs have the names of their cases, so they need a folder of their own")
    outputs.mkdir(parents=True, exist_ok=True)
    for case in manifest["cases"]:
        path = outputs / case["file"]
        # If the kernel ends this process, an earlier run's output must not stand for it.
        path.unlink(missing_ok=True)
        try:
            if case["op"] not in KERNELS:
                raise Unsupported("not implemented")
            tensors = read_tensors(folder / case["file"])
            stored = {operand["name"]: tensors[operand["tensor"]] for operand in case["operands"]}
            # Under `strided`, the kernel gets views that leave out each row's padding.
            padded = [operand for operand in case["operands"] if "row_stride" in operand]
            views = {operand["name"]: stored[operand["name"]][..., : operand["shape"][-1]] for operand in padded}
            KERNELS[case["op"]]({**stored, **views}, case["params"])
            write_tensors(path, {f"output.{name}": stored[name] for name in case["outputs"]}, {})
        except Unsupported as reason:
            write_tensors(path, {}, {"skip": str(reason)})
        except Exception as error:
            write_tensors(path, {}, {"error": f"{type(error).__name__}: {error}"})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
