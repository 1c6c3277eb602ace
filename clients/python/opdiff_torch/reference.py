"""A PyTorch function or module as the spec of an op. It answers opdiff's `formula` requests."""

from __future__ import annotations

import copy
import re
import traceback
from contextlib import nullcontext
from functools import cached_property
from typing import Callable, Mapping, NamedTuple, Sequence, Union

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .eager import values_of
from .encode import Encoder
from .inputs import FLOAT_TYPES, Axis, Input, Sizes, size_of
from .rules_pointwise import CHECKED_TYPE
from .sizes import SizeSearch
from .steps import Impossible, Step, Traced, emit, step_of
from .time_limit import time_limit
from .tracer import Constants, NotTraced, Tracer, users_line, without_autograd

Inputs = Mapping[str, Union[Sequence[Axis], Input]]
Payloads = Sequence[NDArray[np.uint8]]
Reply = tuple[dict[str, object], Payloads]

# The params that every op has.
TAKEN = ("input", "input_turn", "poison", "offsets", "strided", "act_type", "in_place", "why", "level", "derived")


class Trace(NamedTuple):
    returned: dict[str, Tensor]
    updated: dict[str, Tensor]

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {**self.returned, **self.updated}


def wire_type(dtype: torch.dtype) -> str:
    return FLOAT_TYPES.get(dtype, "f32" if dtype.is_floating_point else "i32")


def check_name(what: str, name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
        raise ValueError(f"the {what} {name!r} needs a name of letters, digits and _ that starts with no digit")


def declared(name: str, given: object, dtype: torch.dtype) -> Input:
    check_name("input", name)
    if not isinstance(given, (Input, tuple, list)):
        raise TypeError(f'the input {name} needs its axes, such as ("rows", "cols") or ("cols",), not {given!r}')
    described = copy.copy(given) if isinstance(given, Input) else Input(*given)
    described.dtype = described.dtype or dtype
    return described


def by_name(result: object, inputs: Mapping[str, Tensor]) -> dict[str, object]:
    """What the reference returns, under the names of operands."""
    fields = getattr(result, "_fields", None)
    if isinstance(result, Mapping) or (fields and isinstance(result, tuple)):
        named = dict(result) if isinstance(result, Mapping) else dict(zip(fields or (), result))
        return {f"{name}_out" if name in inputs else name: value for name, value in named.items()}
    stem = next(
        stem for stem in ("y", "out", "result") if not any(re.fullmatch(rf"{stem}\d*", name) for name in inputs)
    )
    if isinstance(result, (tuple, list)):
        return {f"{stem}{index}": value for index, value in enumerate(result)}
    return {} if result is None else {stem: result}


class Reference:
    def __init__(
        self,
        name: str,
        function: Callable[..., object],
        inputs: Inputs,
        dtype: torch.dtype | None = None,
        sizes: Mapping[str, Sequence[int] | int] | None = None,
    ) -> None:
        check_name("op", name)
        self.name, self.function, self.dtype = name, function, dtype or torch.float32
        if self.dtype not in FLOAT_TYPES:
            raise ValueError(f"dtype must be torch.float32, torch.float16 or torch.bfloat16, not {dtype!r}")
        if not callable(function):
            raise TypeError(f"the reference must be a function or a module, not {type(function).__name__}")
        if not (isinstance(inputs, Mapping) and inputs):
            raise TypeError('inputs must give each input\'s axes: {"x": ("rows", "cols")}')
        self.inputs = {key: declared(key, given, self.dtype) for key, given in inputs.items()}
        self.axes = list(dict.fromkeys(axis for each in self.inputs.values() for axis in each.names))
        for axis in set(self.axes) & set(TAKEN):
            raise ValueError(f"every op has a param named {axis}: give the axis another name")
        self.weights: dict[str, str] = {}
        for path, weight in function.named_parameters() if isinstance(function, torch.nn.Module) else ():
            self.add_weight(path, weight)
        self.listed = {axis: [each] if isinstance(each, int) else list(each) for axis, each in (sizes or {}).items()}
        for axis, values in self.listed.items():
            if axis not in self.axes:
                raise ValueError(
                    f"sizes names {axis!r}, but the inputs' axes are {', '.join(self.axes) or 'all numbers'}"
                )
            if not values or not all(isinstance(size, int) and size > 0 for size in values):
                raise ValueError(f"sizes must list whole numbers above 0 for {axis}, not {values!r}")
        self.constants: Constants = {}
        self.encoder = Encoder()

    def add_weight(self, path: str, weight: Tensor) -> None:
        name = re.sub(r"\W|^(?=\d)", "_", path.replace("_orig_mod.", ""), flags=re.ASCII)
        while name in self.inputs:
            name += "_"
        if not weight.is_floating_point():
            raise TypeError(f"the parameter {path} is {weight.dtype}: make it a buffer, or an input of a function")
        # A module in f32 stands for one of any type. One that has been cast keeps what it left in f32.
        is_cast = any(each.dtype == self.dtype for each in self.function.parameters())  # type: ignore[attr-defined]
        keeps_type = is_cast and weight.dtype in FLOAT_TYPES
        self.inputs[name] = Input(*weight.shape, dtype=weight.dtype if keeps_type else self.dtype)
        self.weights[name] = path

    def trace(self, sizes: Sizes, values: Payloads | None = None) -> Trace:
        """Raises `Impossible` for sizes that the reference does not take."""
        for name, each in self.inputs.items():
            if each.distinct and each.below and np.prod(each.shape(sizes)) > size_of(each.below, sizes):
                raise Impossible(f"{name} has more distinct indices than there are places")
        CHECKED_TYPE.set(self.dtype)
        limit = time_limit() if values is None else nullcontext()
        try:
            with limit, without_autograd(), Tracer(self.constants, computes=values is not None) as tracer:
                return self.run(tracer, sizes, values or [])
        except (NotTraced, Impossible):
            raise
        except Exception as error:
            line = users_line(traceback.extract_tb(error.__traceback__))
            raise Impossible(f"the reference raises {type(error).__name__}{line}: {error}") from error

    def run(self, tracer: Tracer, sizes: Sizes, values: Payloads) -> Trace:
        inputs = {
            name: emit("input", [], each.shape(sizes), each.dtype or self.dtype, name=name)
            for name, each in self.inputs.items()
        }
        for tensor, payload in zip(inputs.values(), values):
            with torch._C._DisableTorchDispatch():
                values_of(tensor).copy_(torch.frombuffer(payload, dtype=torch.float64).view(tensor.shape))
        args = tuple(tensor for name, tensor in inputs.items() if name not in self.weights)
        if isinstance(self.function, torch.nn.Module):
            weights: dict[str, Tensor] = {path: inputs[name] for name, path in self.weights.items()}
            result = torch.func.functional_call(self.function, weights, args)
        else:
            result = self.function(*args)
        updated = {name: each for name, each in inputs.items() if each.memory.step.options.get("name") != name}
        returned: dict[str, Tensor] = {}
        for name, value in by_name(result, inputs).items():
            check_name("output", name)
            output = tracer.constant(value)
            if not isinstance(output, Traced):
                raise NotTraced(f"it must return tensors, and gave {type(value).__name__} for {name}")
            if output.is_complex():
                raise NotTraced(f"{name} is complex: return torch.view_as_real of it")
            returned[next((key for key, each in updated.items() if each is output), name)] = output
        if not returned and not updated:
            raise NotTraced("it returns no tensor, and changes no input")
        return Trace(returned, dict(updated))

    def formula(self, sizes: Sizes) -> dict[str, Step]:
        steps = {name: step_of(tensor) for name, tensor in self.trace(sizes).outputs.items()}
        self.encoder.check(steps, self.inputs)
        return steps

    def works(self, sizes: Sizes) -> bool:
        try:
            return bool(self.formula(sizes))
        except Impossible:
            return False

    @cached_property
    def search(self) -> SizeSearch:
        inner = {each.terms[-1][-1][-1] for each in self.inputs.values() if each.terms and each.below is None}
        return SizeSearch(self.works, {axis: axis in inner for axis in self.axes}, self.listed, self.fixed_sizes)

    def fixed_sizes(self) -> list[int]:
        """Those of the weights, and of the constants that traces have met so far."""
        shapes = [self.inputs[name].shape({}) for name in self.weights]
        shapes += [list(tensor.shape) for tensor, _ in self.constants.values()]
        return sorted({size for shape in shapes for size in shape} - {1})

    @cached_property
    def start(self) -> Sizes:
        start = self.search.find_start()
        try:
            self.formula(start or self.search.wanted)
        except Impossible as why:
            shapes = ", ".join(f"{name} {each.shape(self.search.wanted)}" for name, each in self.inputs.items())
            raise NotTraced(f"on {shapes}, {why}{self.way_out(why.__cause__)}") from None
        return start or self.search.wanted

    def way_out(self, error: BaseException | None) -> str:
        if isinstance(error, TypeError) and "argument" in str(error):
            names = ", ".join(name for name in self.inputs if name not in self.weights)
            return f"\nIt is called with ({names}). List each tensor in inputs=, and bind other arguments with a lambda"
        if isinstance(error, (TypeError, NameError, AttributeError, ImportError)):
            return ""
        return "\nNo other sizes work either. If an axis must have certain sizes, list them in sizes="

    @cached_property
    def outputs(self) -> dict[str, torch.dtype]:
        return {name: tensor.dtype for name, tensor in self.trace(self.start).returned.items()}

    @cached_property
    def updated(self) -> list[str]:
        return list(self.trace(self.start).updated)

    def output_shapes(self, sizes: Sizes) -> dict[str, list[int]]:
        return {name: list(tensor.shape) for name, tensor in self.trace(sizes).outputs.items()}

    def describe(self) -> dict[str, object]:
        inputs: dict[str, dict[str, object]] = {}
        for name, each in self.inputs.items():
            inputs[name] = {"shape": each.terms, "dtype": wire_type(each.dtype or self.dtype)}
            limits = {"range": each.range and [str(float(end)) for end in each.range], "below": each.below}
            inputs[name].update({key: value for key, value in {**limits, "distinct": each.distinct}.items() if value})
        outputs = {name: wire_type(dtype) for name, dtype in self.outputs.items()}
        sizes = self.search.describe(self.start)
        return {"dtype": wire_type(self.dtype), "inputs": inputs, "outputs": outputs, "sizes": sizes}

    def answer(self, request: Mapping[str, object], payloads: Payloads) -> Reply:
        sizes = request.get("sizes")
        try:
            if not isinstance(sizes, Mapping):
                return self.describe(), []
            if not payloads:
                return self.encoder.encode(self.formula(sizes))
            outputs = self.trace(sizes, payloads).outputs.values()
            return {}, [values_of(each).double().contiguous().view(-1).numpy().view(np.uint8) for each in outputs]
        except Impossible as why:
            return {"impossible": str(why)}, []
        except NotTraced as why:
            return {"error": str(why)}, []
