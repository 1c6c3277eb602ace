"""Kernels in numpy. Run them with: opdiff run --backend 'exec:python3 examples/python/backend.py'"""

import numpy as np
from opdiff_client import Backend

backend = Backend("numpy-kernels", adapter=f"numpy {np.__version__}", accepts={"strided": [False, True]})


@backend.op(accepts={"w_type": ["f32", "f16"]})
def matvec(t, p):
    t.y = t.w.astype(np.float32) @ t.x


@backend.op(accepts={"in_place": [False, True]})
def rms_norm(t, p):
    mean_square = np.mean(t.x * t.x, axis=-1, keepdims=True)
    normed = t.x / np.sqrt(mean_square + np.float32(p.eps))
    t.y = normed if t.weight is None else normed * (np.float32(p.weight_offset) + t.weight)


@backend.op
def softmax(t, p):
    scores = t.x * np.float32(p.scale)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    t.y = weights / weights.sum(axis=-1, keepdims=True)


@backend.op
def argmax(t, p):
    t.index = t.x.argmax(axis=-1)


@backend.op(supports=lambda p: p.width <= 4 or "filters of up to 4 taps")
def short_conv(t, p):
    rows = np.concatenate([t.state, t.x])
    t.y = sum(t.weight[:, tap] * rows[tap : tap + p.tokens] for tap in range(p.width))
    t.state = rows[p.tokens :]


backend.serve()
