from torch_backend import backend

# A test for each kernel. `pytest -k fused_norm` runs one.
test_kernels = backend.pytest()
