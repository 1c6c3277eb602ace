"""A kernel of `Backend.check`: it gets the reference's inputs, and must give what the reference gives."""

from __future__ import annotations

from functools import cached_property
from typing import Mapping

import torch

from opdiff_client import _Call

from .allocations import Allocations
from .calling import Function, Named, Signature, like, name_results, values_of
from .device import Device
from .inputs import Axis, Input
from .memory import Converted, store, tensor_of
from .modules import Modules
from .reference import Reference


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).contiguous().view(torch.uint8)


class PatientInput(Input):
    """`Input` under opdiff. It keeps a mistake for `check`, which ends the run with a message and no traceback."""

    mistake: Exception | None = None

    def __init__(self, *axes: Axis, **options: object) -> None:
        try:
            super().__init__(*axes, **options)  # type: ignore[arg-type]
        except (TypeError, ValueError) as mistake:
            self.mistake = mistake


def raise_mistakes(inputs: object) -> None:
    for name, given in inputs.items() if isinstance(inputs, Mapping) else ():
        if isinstance(given, PatientInput) and given.mistake is not None:
            raise ValueError(f"the input {name}: {given.mistake}")


def kernels_of(kernel: Function | Mapping[str, Function]) -> dict[str | None, Function]:
    if not isinstance(kernel, Mapping):
        return {None: kernel}
    if not kernel or not all(isinstance(name, str) and name for name in kernel):
        raise ValueError(f'several kernels need a name each, as in {{"tiled": ...}}, not {list(kernel)}')
    return {name: function for name, function in kernel.items()}


class CheckedKernel:
    def __init__(self, kernel: Function, reference: Reference, device: Device) -> None:
        if not callable(kernel):
            raise TypeError(f"the kernel must be a function or a module, not {type(kernel).__name__}")
        self.kernel, self.reference, self.device = kernel, reference, device
        self.modules = Modules(reference.function, kernel, reference.weights)

    @cached_property
    def fresh(self) -> list[str]:
        """The outputs that are not inputs too."""
        return [name for name in self.reference.outputs if name not in self.reference.inputs]

    @cached_property
    def signature(self) -> Signature:
        inputs = [name for name in self.reference.inputs if name not in self.reference.weights]
        weights = [] if self.modules.kernel_has_weights else list(self.reference.weights)
        return Signature(self.kernel, inputs, weights, self.fresh)

    def __call__(self, call: _Call) -> float | None:
        tensors, converted = self.tensors_of(call)
        kernel = self.signature.bind(tensors)
        allocations = Allocations(self.device.place, call.params.get("poison"))
        with self.modules.holding(tensors, self.device.place):
            result, device_ms = self.device.launch(kernel, call.repeat, allocations)
        results = {call.operands[name]: value for name, value in self.results_in(result, tensors).items()}
        for each in converted:
            each.convert_back()
        for operand, value in results.items():
            store(tensor_of(operand), value)
        allocations.report(results)
        return device_ms

    def tensors_of(self, call: _Call) -> tuple[dict[str, torch.Tensor], list[Converted]]:
        """The operands in the reference's own types and shapes."""
        dtypes = {**self.reference.outputs, **{name: each.dtype for name, each in self.reference.inputs.items()}}
        tensors, converted = {}, []
        for name, operand in call.operands.items():
            tensors[name] = tensor_of(operand)
            if (dtype := dtypes[name]) is not None and dtype != tensors[name].dtype:
                converted.append(Converted(operand, dtype))
                tensors[name] = converted[-1].tensor
            if operand.shape == [1] and not self.true_shape(name, call):
                tensors[name].squeeze_()
        return tensors, converted

    def true_shape(self, name: str, call: _Call) -> list[int]:
        """A tensor without axes travels as one of shape [1]."""
        sizes = {axis: int(call.params[axis]) for axis in self.reference.axes}
        given = self.reference.inputs.get(name)
        return self.reference.output_shapes(sizes)[name] if given is None else given.shape(sizes)

    def results_in(self, result: object, tensors: Named) -> dict[str, torch.Tensor]:
        """The outputs that the kernel has returned, and not written where they were given."""
        returned = [each for each in values_of(result) if isinstance(each, torch.Tensor)]
        is_given = [any(each is tensor for tensor in tensors.values()) for each in returned]
        # A lambda may return whatever its last call does, as the launch of a Triton kernel.
        if (self.signature.fills or not self.fresh) and all(is_given) or not self.reference.outputs:
            return {}
        named = name_results(result, list(self.reference.outputs), self.reference.updated)
        results = {name: like(name, value, tensors[name]) for name, value in named.items()}
        for name in results.keys() - self.fresh:
            if not torch.equal(_bits(results.pop(name)), _bits(tensors[name])):
                raise ValueError(f"the reference updates {name} and returns it, but the kernel returned other values")
        return results
