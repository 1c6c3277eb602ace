"""The table of PyTorch's operators that have a rule, by their names in ATen. Rules are written in PyTorch."""

from __future__ import annotations

from typing import Callable, TypeVar

Rule = TypeVar("Rule", bound=Callable[..., object])  # type: ignore[explicit-any]

RULES: dict[str, Callable[..., object]] = {}  # type: ignore[explicit-any]


def rule(names: str) -> Callable[[Rule], Rule]:
    """One rule serves every overload of these operators, and their forms in place and with `out`."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register
