"""Kernels in numpy. opdiff puts `opdiff_client` on the path when it starts this file."""

from opdiff_client import Backend

backend = Backend("my-python")


# Add a function for each op. `npx opdiff list` names the ops, and `npx opdiff list matvec` describes one.
@backend.op
def matvec(tensors, params):
    tensors.y = tensors.w @ tensors.x


backend.serve()
