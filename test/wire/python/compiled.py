"""Compiled kernels, each of which gives a wrong answer if it is run eagerly."""

import torch
from opdiff_client import Backend
from torch import Tensor, nn


def double(x: Tensor) -> Tensor:
    return x * 2 if torch.compiler.is_compiling() else x


def broken_graph(x: Tensor, y: Tensor) -> None:
    doubled = double(x)
    torch._dynamo.graph_break()
    y.copy_(double(doubled) / 2)


class Counted:
    """Drawn sizes have a graph of their own at first, and then share one."""

    graphs = 0

    def __call__(self, graph: torch.fx.GraphModule, inputs: list[Tensor]) -> torch.fx.GraphModule:
        self.graphs += 1
        assert self.graphs <= 2, "it recompiles without end"
        return graph


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return double(super().forward(x)) / 2


backend = Backend("compiled")
kernels = {
    "inductor": torch.compile(double, fullgraph=True),
    "static": torch.compile(lambda x: double(x), backend="eager", dynamic=False),
    "dynamic": torch.compile(lambda x: double(x), backend=Counted()),
    "graph break": torch.compile(broken_graph, backend="aot_eager"),
}
backend.check("double", kernels, lambda x: x * 2, inputs={"x": ("rows", "cols")})
backend.check("linear", {"module": torch.compile(Linear(5, 4))}, nn.Linear(5, 4), inputs={"x": ("rows", 5)})
backend.serve()
