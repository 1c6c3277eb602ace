"""A kernel, checked against the PyTorch function that it replaces."""

import torch
from opdiff_client import Backend

EPS = 1e-6


def reference(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The spec. opdiff traces it, and derives how far each element of a right kernel may be from it."""
    h = x + residual
    return h * torch.rsqrt(h.square().mean(-1, keepdim=True) + EPS) * weight


def kernel(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Launch your Triton or CUDA kernel here. This one sums in f32, a block of columns at a time, as those do."""
    h = x.float() + residual.float()
    squares = sum(block.square().sum(-1, keepdim=True) for block in h.split(128, -1))
    return (h * torch.rsqrt(squares / h.shape[-1] + EPS) * weight.float()).to(x.dtype)


backend = Backend("my-torch")

# Add a check for each op. opdiff draws the sizes of the named axes.
backend.check(
    "fused_norm",
    kernel,
    reference,
    inputs={"x": ("rows", "cols"), "residual": ("rows", "cols"), "weight": ("cols",)},
    dtype=torch.float32,
    device="cpu",
)

backend.serve()
