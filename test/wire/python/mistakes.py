"""Calls of `check` that cannot be right."""

from opdiff_client import Backend, Input
from torch import nn, relu

backend = Backend("mistakes")
inputs = {"x": ("rows", 5)}
backend.check("axes", relu, relu, inputs={"x": "cols"})
backend.check("device", relu, relu, inputs=inputs, device="gpu")
backend.check("arguments", lambda x, y, block: None, relu, inputs=inputs)
backend.check("module", nn.Linear(5, 3), nn.Linear(5, 4), inputs=inputs)
backend.check("twice", relu, relu, inputs=inputs)
backend.check("twice", relu, relu, inputs=inputs)
backend.check("input", relu, relu, inputs={"x": Input("rows", distinct=True)})
backend.serve()
