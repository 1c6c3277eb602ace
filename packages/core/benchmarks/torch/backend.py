"""One reference in one type, with three honest kernels and the wrong ones: backend.py NAME DTYPE DEVICE."""

from __future__ import annotations

import sys
from functools import partial
from typing import Callable

import torch
import torch.fx.experimental._config
from faults import COUNTS, OUTPUT_FAULTS, SUM_FAULTS, Planter
from opdiff_client import Backend, Input
from references import PROBLEMS
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

name, type_name, device = sys.argv[1:]
dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[type_name]
reference, inputs, sizes, slips = PROBLEMS[name]
Change = Callable[[list[Tensor]], list[Tensor]]

torch.set_num_threads(1)
# Otherwise cuBLAS may add up partial sums in 16 bits, which a kernel has to declare.
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def in_f32(*args: Tensor, slip: str = "") -> tuple[list[Tensor], bool]:
    """The outputs, or else the input that it updates."""
    wide = [each.to(torch.float32, copy=True) if each.is_floating_point() else each for each in args]
    with sdpa_kernel(SDPBackend.MATH):
        if isinstance(reference, torch.nn.Module):
            weights = {path: each.float() for path, each in reference.named_parameters()}
            result = torch.func.functional_call(reference, weights, (*wide, slip))
        else:
            result = reference(*wide, slip)
    return (wide[:1], True) if result is None else (list(result) if isinstance(result, tuple) else [result], False)


def widened(slip: str = "", change: Change = list, sum_fault: tuple[int, str] | None = None) -> Callable[..., object]:
    def kernel(*args: Tensor) -> object:
        if sum_fault is None:
            outputs, in_place = in_f32(*args, slip=slip)
        else:
            with Planter(*sum_fault):
                outputs, in_place = in_f32(*args)
        if in_place:
            return args[0].copy_(change(outputs)[0])
        return tuple(each.to(torch.float32 if name == "cross_entropy" else dtype) for each in change(outputs))

    return kernel


def in_output(index: int, fault: str, outputs: list[Tensor]) -> list[Tensor]:
    return [OUTPUT_FAULTS[fault](each) if place == index else each for place, each in enumerate(outputs)]


def planted() -> dict[str, Callable[..., object]]:
    """A sum that has a fixed length gets only the faults that reach into it."""
    free = 96 if isinstance(reference, torch.nn.Module) else 1050
    described = [each if isinstance(each, Input) else Input(*each) for each in inputs.values()]
    at = {axis: max((sizes or {}).get(axis, [free])) for each in described for axis in each.names}
    samples = [torch.zeros(each.shape(at), dtype=each.dtype, device="meta") for each in described]
    meta = {path: each.to("meta") for path, each in getattr(reference, "named_parameters", tuple)()}
    with Planter() as planter, sdpa_kernel(SDPBackend.MATH), torch.no_grad():
        result = torch.func.functional_call(reference, meta, tuple(samples)) if meta else reference(*samples)
    kernels = {slip: widened(slip) for slip in slips}
    for index, length in enumerate(planter.lengths):
        for fault in SUM_FAULTS:
            if fault not in COUNTS or (COUNTS[fault](torch.arange(length), length) != 1).any():
                kernels[f"sum{index}_{fault}"] = widened(sum_fault=(index, fault))
    for index in range(len(result) if isinstance(result, tuple) else 1):
        kernels.update(
            {f"y{index}_{fault}": widened(change=partial(in_output, index, fault)) for fault in OUTPUT_FAULTS}
        )
    return kernels


# Otherwise equal sizes, and each axis of 1, make a graph of their own.
torch.fx.experimental._config.use_duck_shape = False
torch.fx.experimental._config.backed_size_oblivious = True
honest = {"eager": reference, "widened": widened(), "compiled": torch.compile(reference, dynamic=True, fullgraph=True)}
backend = Backend("pytorch")
backend.check(name, {**honest, **planted()}, reference, inputs=inputs, dtype=dtype, device=device, sizes=sizes)
backend.serve()
