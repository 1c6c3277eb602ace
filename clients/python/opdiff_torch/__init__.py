"""The PyTorch side of opdiff_client: tracing a reference, and tensors between guard bands."""
