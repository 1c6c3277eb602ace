"""A toy engine that counts its own transfers: opdiff contracts --engine 'exec:python3 examples/python/engine.py'"""

import numpy as np
from opdiff_client import serve_engine

VOCAB, HIDDEN = 96, 16


class Device:
    """Stands where a real engine has its GPU. What it does not count, the contracts skip."""

    def __init__(self):
        self.totals = dict.fromkeys(["allocations", "live_bytes", "readbacks", "readback_bytes"], 0)

    def allocate(self, *shape):
        buffer = np.zeros(shape, np.float32)
        self.totals["allocations"] += 1
        self.totals["live_bytes"] += buffer.nbytes
        return buffer

    def free(self, buffer):
        self.totals["live_bytes"] -= buffer.nbytes

    def read(self, buffer):
        self.totals["readbacks"] += 1
        self.totals["readback_bytes"] += buffer.nbytes
        return buffer.copy()


device = Device()


class Sequence:
    """One attention layer, whose keys and values are the embeddings."""

    def __init__(self, embeddings, capacity):
        self.embeddings = embeddings
        self.cache = device.allocate(capacity, HIDDEN)
        self.length = 0

    def _run(self, frames):
        end = self.length + len(frames)
        if end > len(self.cache):
            raise ValueError("the cache is full")
        self.cache[self.length : end] = frames
        self.length = end
        rows = self.cache[:end]
        weights = np.exp(rows @ rows[-1] / HIDDEN)
        return self.embeddings @ (rows[-1] + weights @ rows / weights.sum())

    def prefill(self, tokens):
        return device.read(self._run(self.embeddings[tokens]))

    def prefill_frames(self, frames):
        return device.read(self._run(frames.reshape(-1, HIDDEN)))

    def step(self, token):
        return self.prefill([token])

    def greedy(self, token):
        return int(device.read(self._run(self.embeddings[[token]]).argmax().astype(np.int32)))

    def read_state(self):
        return {"cache": device.read(self.cache[: self.length])}

    def reset(self):
        self.length = 0

    def dispose(self):
        device.free(self.cache)


class Model:
    vocab, hidden = VOCAB, HIDDEN

    def __init__(self, capacity):
        self.capacity = capacity
        self.embeddings = device.allocate(VOCAB, HIDDEN)
        self.embeddings[:] = np.random.default_rng(0).normal(size=(VOCAB, HIDDEN))

    def new_sequence(self):
        return Sequence(self.embeddings, self.capacity)

    def dispose(self):
        device.free(self.embeddings)


class Engine:
    def load(self, request):
        if "checkpoint" in request:
            raise ValueError("this engine has only its own model")
        return Model(request["capacity"])

    def counters(self):
        return device.totals


if __name__ == "__main__":
    serve_engine(Engine(), "toy-engine")
