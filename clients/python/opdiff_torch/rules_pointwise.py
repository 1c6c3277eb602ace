"""Arithmetic, functions, conditions and casts."""

from __future__ import annotations

import math
from contextvars import ContextVar
from functools import partial

import torch
from torch import Tensor

from .inputs import FLOAT_TYPES
from .rules import RULES, rule
from .steps import Term, Untraceable, as_float, common_type, holding, memory_of, pointwise, retyped, step_of

CHECKED_TYPE = ContextVar("CHECKED_TYPE", default=torch.float32)
FP8_STEPS = {torch.float8_e4m3fn: "toE4m3", torch.float8_e5m2: "toE5m2"}
# A larger whole power is exp(n·log x), which has no value for a negative x.
MAX_POWER_MULTIPLIED = 16


def function(op: str, x: Term) -> Tensor:
    return pointwise(op, x, dtype=as_float(common_type(x, x)))


def condition(op: str, a: Term, b: Term) -> Tensor:
    return pointwise(op, a, b, dtype=torch.bool)


def wrapped(x: Tensor) -> Tensor:
    """Integers keep their low bits, which is how a shift up and down extends the sign of a packed weight."""
    if x.dtype not in (torch.uint8, torch.int8, torch.int16, torch.int32):
        return x
    least, count = torch.iinfo(x.dtype).min, 2 ** torch.iinfo(x.dtype).bits
    low = pointwise("remainder", x, count)
    return low if least == 0 else pointwise("where", low >= -least, pointwise("sub", low, count), low)


def truth(x: Term) -> Term:
    return x if isinstance(x, Tensor) and x.dtype == torch.bool else x != 0


for name in "neg abs maximum minimum floor round".split():
    RULES[name] = partial(pointwise, name)
for name in "sqrt rsqrt exp log sin cos tanh erf sigmoid silu".split():
    RULES[name] = partial(function, name)

RULES.update(
    eq=lambda a, b: ~torch.isnan(a) if a is b else condition("eq", a, b),
    lt=partial(condition, "lt"),
    le=partial(condition, "le"),
    gt=lambda a, b: condition("lt", b, a),
    ge=lambda a, b: condition("le", b, a),
    ne=lambda a, b: ~(a == b),
    logical_not=lambda x: condition("eq", x, 0),
    logical_and=lambda a, b: condition("minimum", truth(a), truth(b)),
    logical_or=lambda a, b: condition("maximum", truth(a), truth(b)),
    logical_xor=lambda a, b: truth(a) != truth(b),
    bitwise_not=lambda x: x == 0 if x.dtype == torch.bool else -1 - x,
    isnan=lambda x: pointwise("isNan", x, dtype=torch.bool),
    isinf=lambda x: x.abs() == math.inf,
    where=partial(pointwise, "where"),
    masked_fill=lambda x, mask, value: pointwise("where", mask, value, x, dtype=x.dtype),
    relu=lambda x: pointwise("maximum", x, 0),
    clamp_min=partial(pointwise, "maximum"),
    clamp_max=partial(pointwise, "minimum"),
    reciprocal=lambda x: divide(1, x),
    rsub=lambda a, b, alpha=1: subtract(b, a, alpha=alpha),
    exp2=lambda x: power(2, x),
    expm1=lambda x: x.exp() - 1,
    log1p=lambda x: (x + 1).log(),
    log2=lambda x: x.log() / math.log(2),
    log10=lambda x: x.log() / math.log(10),
    log_sigmoid=lambda x: -softplus(-x),
    erfc=lambda x: 1 - x.erf(),
    sign=lambda x: retyped(x > 0, x.dtype) - retyped(x < 0, x.dtype),
    fmod=lambda a, b: a - divide(a, b, rounding_mode="trunc") * b,
    ceil=lambda x: -(-x).floor(),
    trunc=lambda x: torch.where(x < 0, x.ceil(), x.floor()),
    floor_divide=lambda a, b: divide(a, b, rounding_mode="floor"),
    gelu=lambda x, approximate="none": function("geluTanh" if approximate == "tanh" else "gelu", x),
)


@rule("add")
def add(a: Term, b: Term, alpha: float = 1) -> Tensor:
    return pointwise("maximum" if common_type(a, b) == torch.bool else "add", a, b if alpha == 1 else b * alpha)


@rule("sub")
def subtract(a: Term, b: Term, alpha: float = 1) -> Tensor:
    return pointwise("sub", a, b if alpha == 1 else b * alpha)


@rule("mul")
def multiply(a: Term, b: Term) -> Tensor:
    if a is b and common_type(a, b).is_floating_point:
        return pointwise("square", a)
    # 1 / x reaches ATen as reciprocal(x) * 1.
    if isinstance(a, Tensor) and not isinstance(b, Tensor) and b == 1 and a.is_floating_point():
        return retyped(a, a.dtype)
    return pointwise("mul", a, b)


@rule("div")
def divide(a: Term, b: Term, rounding_mode: str | None = None) -> Tensor:
    dtype = common_type(a, b)
    if rounding_mode is None:
        return pointwise("div", a, b, dtype=as_float(dtype))
    if dtype.is_floating_point:
        return divide(a, b).floor() if rounding_mode == "floor" else divide(a, b).trunc()
    floor = pointwise("floorDivide", a, b)
    return floor if rounding_mode == "floor" else floor + ((floor < 0) & (remainder(a, b) != 0))


@rule("remainder")
def remainder(a: Term, b: Term) -> Tensor:
    return a - divide(a, b).floor() * b if common_type(a, b).is_floating_point else pointwise("remainder", a, b)


@rule("pow")
def power(base: Term, exponent: Term) -> Tensor:
    if not isinstance(base, Tensor):
        dtype = common_type(base, exponent)
        raised = function("exp", exponent * math.log(base))
        return raised if dtype.is_floating_point else retyped(raised.round(), dtype)
    if isinstance(exponent, Tensor):
        return (exponent * base.log()).exp()
    if exponent in (0.5, -0.5):
        return base.sqrt() if exponent > 0 else base.rsqrt()
    if exponent % 1 != 0 or abs(exponent) > MAX_POWER_MULTIPLIED:
        return (base.log() * exponent).exp()
    if exponent < 0:
        return power(base, -exponent).reciprocal()
    if exponent < 2:
        return retyped(base if exponent == 1 else torch.ones_like(base), common_type(base, exponent))
    half = power(base, exponent // 2)
    return half * half * base if exponent % 2 == 1 else half * half


@rule("softplus")
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = x * beta
    curve = function("softplus", scaled) if beta == 1 else function("softplus", scaled) / beta
    # Past the default threshold the two sides differ by less than a rounding of f32.
    return curve if threshold >= 20 else torch.where(scaled > threshold, x, curve)


@rule("clamp")
def clamp(x: Tensor, least: Term | None = None, greatest: Term | None = None) -> Tensor:
    raised = x if least is None else pointwise("maximum", x, least)
    return raised if greatest is None else pointwise("minimum", raised, greatest)


def bitwise(logical: str, a: Term, b: Term) -> object:
    if common_type(a, b) == torch.bool:
        return RULES[logical](a, b)
    if logical == "logical_and" and isinstance(b, int) and b >= 0 and b & (b + 1) == 0:
        return remainder(a, b + 1)
    raise Untraceable("of the bits of integers, a formula has only shifts, and & with a number such as 15")


for name in "and", "or", "xor":
    RULES[f"bitwise_{name}"] = partial(bitwise, f"logical_{name}")
rule("bitwise_right_shift __rshift__")(lambda x, bits: x // 2**bits)
rule("bitwise_left_shift __lshift__")(lambda x, bits: wrapped(x * 2**bits))


@rule("_to_copy")
def cast(x: Tensor, dtype: torch.dtype | None = None, memory_format: object = None, **_: object) -> Tensor:
    """A cast to 16 bits allows a rounding, which a compiler may leave out. One to FP8 or to integers demands it."""
    if memory_format == torch.contiguous_format:
        x = holding(step_of(x), x.dtype)
    if dtype is None or dtype == x.dtype or x.dtype == torch.bool:
        return retyped(x, dtype or x.dtype)
    if dtype == torch.bool:
        return x != 0
    if dtype in FP8_STEPS:
        return pointwise(FP8_STEPS[dtype], x, dtype=dtype)
    if dtype.is_complex or (dtype.is_floating_point and dtype not in (*FLOAT_TYPES, torch.float64)):
        raise Untraceable(f"a formula has no {dtype}")
    if x.is_floating_point() and not dtype.is_floating_point:
        return pointwise("floor", x.trunc(), dtype=dtype)
    if not dtype.is_floating_point and dtype.itemsize <= min(x.dtype.itemsize, 2):
        return wrapped(retyped(x, dtype))
    # Each step may round to the check's own type already.
    is_allowed = dtype == CHECKED_TYPE.get() and "integer" not in memory_of(x).step.options
    is_narrow = dtype in (torch.float16, torch.bfloat16)
    return pointwise("cast", x, dtype=dtype) if is_narrow and not is_allowed else retyped(x, dtype)


@rule("clone lift_fresh_copy")
def clone(x: Tensor, memory_format: object = None) -> Tensor:
    return cast(x, memory_format=memory_format)
