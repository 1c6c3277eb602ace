"""References that must end a run, and what is said of each. The tests count on these lines' numbers."""

import itertools
from unittest.mock import patch

import torch
from opdiff_client import Backend, Input

backend = Backend("refused")
X = {"x": ("rows", "cols")}
calls = itertools.count(1)


def write_rows(x, ids):
    x[ids] = x[ids] * 2


REFERENCES = {
    "chooses": (lambda x: x.topk(1).values, X),
    "indices": (lambda x: x.max(-1).indices, X),
    "branches": (lambda x: x if x.sum() > 0 else -x, X),
    "random": (lambda x: x + torch.rand_like(x), X),
    "unknown": (lambda x: torch.special.bessel_j0(x), X),
    "mismatch": (lambda x: x @ x.new_ones(x.shape[-1] + 1), X),
    "root": (lambda x: x.sqrt(), X),
    "remembers": (lambda x: x * next(calls), X),
    "collides": (write_rows, {**X, "ids": Input("count", below="rows")}),
    "arguments": (lambda x, weight: x * weight, X),
}
for name, (reference, inputs) in REFERENCES.items():
    backend.check(name, reference, reference, inputs=inputs)


def endless(x):
    # The limit is cut short, to spare the test its time.
    with patch("opdiff_torch.time_limit.MAX_SECONDS", 0.01):
        while x.ndim:
            pass


backend.check("endless", endless, endless, inputs=X)
backend.serve()
