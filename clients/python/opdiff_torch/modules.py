"""Lends a case's weights to the modules that a kernel may use."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Iterator, Mapping

import torch

from .calling import Function, Named, uncompiled


def _module_of(function: Function) -> torch.nn.Module | None:
    owner = uncompiled(getattr(function, "__self__", function))
    return owner if isinstance(owner, torch.nn.Module) else None


def _describe(parameters: Named) -> str:
    return ", ".join(f"{path} {list(parameter.shape)}" for path, parameter in parameters.items())


class Modules:
    """The reference and the kernel, where they are modules. `weights` gives each operand's path in the reference."""

    def __init__(self, reference: Function, kernel: Function, weights: Mapping[str, str]) -> None:
        self.modules = [module for module in map(_module_of, (reference, kernel)) if module is not None]
        self.holders: list[tuple[str, torch.Tensor]] = []
        own_module = _module_of(kernel)
        own = {} if own_module is None else dict(own_module.named_parameters())
        self.kernel_has_weights = bool(own)
        if not weights:
            return
        wanted = {path: self.modules[0].get_parameter(path) for path in weights.values()}
        self.holders += zip(weights, wanted.values())
        paired = [own[path] for path in wanted] if own.keys() == wanted.keys() else list(own.values())
        if own and [each.shape for each in paired] != [each.shape for each in wanted.values()]:
            raise ValueError(
                f"the kernel's parameters ({_describe(own)}) match the reference's ({_describe(wanted)}) neither by "
                "name nor in order. Give a function that takes the weights after the inputs"
            )
        self.holders += zip(weights, paired)

    @contextmanager
    def holding(self, tensors: Named, device: torch.device) -> Iterator[None]:
        """Only the data is swapped, so closures over a parameter and compiled code see it too."""
        lent = [(parameter, tensors[name]) for name, parameter in self.holders]
        lent += [(buffer, buffer.to(device)) for module in self.modules for buffer in module.buffers()]
        originals = [(holder, holder.data) for holder, _ in lent]
        try:
            for holder, data in lent:
                holder.data = data
            yield
        finally:
            for holder, data in originals:
                holder.data = data
