"""References as models have them, which need more than a rule for each operator."""

import math
import sys

import torch
from opdiff_client import Backend, Input
from torch import nn

if "unseeded" in sys.argv:
    torch.seed()

backend = Backend("idioms")
ROWS = ("rows", "cols")
TURNS = torch.polar(torch.ones(48, 4), torch.outer(torch.arange(48.0), 0.3 ** torch.arange(4.0)))
ATTENTION = nn.MultiheadAttention(8, 2, batch_first=True).eval()


def check(reference, inputs, wrong=None, dtype=torch.float32):
    kernels = {"right": reference, **({"wrong": wrong} if wrong else {})}
    backend.check(reference.__name__, kernels, reference, inputs=inputs, dtype=dtype)


def rope(x):
    pairs = torch.view_as_complex(x.reshape(len(x), 4, 2))
    made = torch.polar(torch.ones(4), torch.arange(4.0))
    return torch.view_as_real(pairs * TURNS[torch.arange(len(x))].conj() * made * TURNS[: len(x)] * 2).flatten(1)


def attention(x):
    return ATTENTION(x, x, x, need_weights=False)[0]


def fifths(x):
    return x.view(len(x), -1, 5).sum(-1), x.roll(2), x.roll((1, -2), (0, 1))


def butterflies(x):
    return x.view(len(x), *[2] * int(math.log2(x.shape[1])), 1).flip(1).flatten(1)


def signed_nibbles(w, words):
    return (w.to(torch.int8) << 4) >> 4, (words << 24) >> 28


def cleaned(x):
    return x.sigmoid().nan_to_num()


def distance(a, b):
    return (a - b).square().sum(-1)


def least(x):
    return x.amin(-1)


def lookup(table, ids):
    return table[ids]


def paged(pool, table):
    return pool[table].flatten(1).sum(-1)


def without(x, place):
    return x[:, torch.arange(x.shape[1]) != place]


check(rope, {"x": ("tokens", 8)})
check(attention, {"x": ("batch", "tokens", 8)})
check(fifths, {"x": ROWS})
check(butterflies, {"x": ROWS})
words = Input("cols", dtype=torch.int32, range=(-(2**31), 2**31 - 1))
check(signed_nibbles, {"w": Input("cols", dtype=torch.uint8, range=(0, 255)), "words": words})
check(cleaned, {"x": ROWS}, lambda x: cleaned(x) * 1.03)
check(distance, {"a": ROWS, "b": ROWS}, lambda a, b: distance(without(a, 200), without(b, 200)), torch.bfloat16)
check(least, {"x": ROWS}, lambda x: least(without(x, 200)))
check(lookup, {"table": ("vocab", "cols"), "ids": Input("tokens", below="vocab")}, lambda table, ids: table[ids % 2**16])
pages = {"pool": ("pages", 16), "table": Input("rows", "entries", below="pages")}
check(paged, pages, lambda pool, table: without(pool[table].flatten(1), 203).sum(-1), torch.bfloat16)
backend.serve()
