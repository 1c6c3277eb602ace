"""How a checked kernel gets its arguments, and what it may return."""

from __future__ import annotations

import inspect
from functools import partial
from inspect import Parameter
from typing import Callable, Mapping, Sequence

import torch

Function = Callable[..., object]
Named = Mapping[str, torch.Tensor]


def uncompiled(function: Function) -> Function:
    """The module inside a `torch.compile(module)`, which has the signature and the parameters' names."""
    return getattr(function, "_orig_mod", function)


def _parameters(kernel: Function) -> list[Parameter] | None:
    kernel = uncompiled(kernel)
    function = kernel.forward if isinstance(kernel, torch.nn.Module) else kernel
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        # PyTorch's builtins and C++ extensions have no signature.
        return None


class Signature:
    """A kernel takes the inputs in order. Its other parameters get the weights, or the outputs, or both in that order.

    One with a default is left alone, unless it is named `out` or as a weight is.
    """

    def __init__(self, kernel: Function, inputs: Sequence[str], weights: Sequence[str], outputs: Sequence[str]) -> None:
        self.kernel, self.inputs = kernel, inputs
        parameters = _parameters(kernel) or [Parameter("inputs", Parameter.VAR_POSITIONAL)]
        positional = [each for each in parameters if each.kind < Parameter.VAR_POSITIONAL]
        if len(positional) < len(inputs) and not any(each.kind == Parameter.VAR_POSITIONAL for each in parameters):
            raise TypeError(f"the kernel takes {len(positional)} arguments, but the inputs are {', '.join(inputs)}")
        others = positional[len(inputs) :] + [each for each in parameters if each.kind == Parameter.KEYWORD_ONLY]
        known = [*weights, "out"] if outputs else weights
        self.others = [each for each in others if each.default is Parameter.empty or each.name in known]
        self.operands = self._match([each.name for each in self.others], weights, outputs)
        self.fills = any(name in outputs for names in self.operands for name in names)

    def _match(self, names: list[str], weights: Sequence[str], outputs: Sequence[str]) -> list[list[str]]:
        """For each of these parameters, the operands that it gets: one, or all outputs for `out`."""
        each_weight, each_output = [[name] for name in weights], [[name] for name in outputs]
        by_name = {**({"out": list(outputs)} if outputs else {}), **{name: [name] for name in (*weights, *outputs)}}
        if all(name in by_name for name in names):
            return [by_name[name] for name in names]
        if outputs and names[-1:] == ["out"] and len(names) - 1 == len(weights):
            return [*each_weight, list(outputs)]
        for operands in each_weight, each_output, each_weight + each_output:
            if len(operands) == len(names):
                return operands
        kinds = {"weights": weights, "outputs": outputs}
        offered = " and ".join(f"the {kind} ({', '.join(each)})" for kind, each in kinds.items() if each)
        raise TypeError(
            f"after the inputs ({', '.join(self.inputs)}) the kernel takes {', '.join(names)}, but it can be given "
            f"{f'only {offered}' if offered else 'nothing more'}. Bind other arguments with a lambda"
        )

    def bind(self, tensors: Named) -> Callable[[], object]:
        arguments: list[object] = [tensors[name] for name in self.inputs]
        keywords: dict[str, object] = {}
        for parameter, names in zip(self.others, self.operands):
            value = tensors[names[0]] if len(names) == 1 else tuple(tensors[name] for name in names)
            if parameter.default is Parameter.empty and parameter.kind != Parameter.KEYWORD_ONLY:
                arguments.append(value)
            else:
                keywords[parameter.name] = value
        return partial(self.kernel, *arguments, **keywords)


def values_of(result: object) -> list[object]:
    if isinstance(result, Mapping):
        return list(result.values())
    return list(result) if isinstance(result, (tuple, list)) else [result]


def name_results(result: object, outputs: Sequence[str], updated: Sequence[str]) -> dict[str, object]:
    """What a kernel returned, by output. It need not return the inputs that it updates."""
    fresh = [name for name in outputs if name not in updated]
    if isinstance(result, Mapping) and set(result) in ({*outputs}, {*fresh}):
        return dict(result)
    if isinstance(result, Mapping):
        raise TypeError(f"the kernel returned {', '.join(map(str, result))}, but the outputs are {', '.join(outputs)}")
    if result is None:
        raise TypeError(f"the kernel returned None: return {', '.join(fresh)}, or take `out` and fill it")
    values = values_of(result)
    for names in outputs, fresh:
        if len(values) == len(names):
            return dict(zip(names, values))
    count = f"{len(values)} value{'s' * (len(values) != 1)}"
    raise TypeError(f"the kernel returned {count}, but the reference returns {len(outputs)}: {', '.join(outputs)}")


def like(name: str, value: object, expected: torch.Tensor) -> torch.Tensor:
    """The value, if it has the shape, the dtype and the device of the reference's."""
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"the kernel returned a {type(value).__name__} for {name}, not a tensor")
    if value.shape != expected.shape:
        raise ValueError(f"the kernel's {name} has shape {list(value.shape)}, the reference's {list(expected.shape)}")
    if value.dtype != expected.dtype:
        raise TypeError(f"the kernel's {name} is {value.dtype}, but the reference's is {expected.dtype}")
    if value.device != expected.device:
        raise ValueError(f"the kernel's {name} is on {value.device}, but its inputs are on {expected.device}")
    return value
