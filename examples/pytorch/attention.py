"""opdiff's attention ops in terms of scaled_dot_product_attention."""

import torch
import torch.nn.functional as F


def attend(q, k, v, scale, visible=None, sinks=None, is_causal=False):
    """q is [batch, heads, queries, dim]. A sink is one more key, of zeros, whose score comes from the mask."""
    mask = visible
    if sinks is not None:
        k, v = F.pad(k, (0, 0, 0, 1)), F.pad(v, (0, 0, 0, 1))
        mask = q.new_zeros(*q.shape[:-1], k.shape[-2])
        mask[..., :-1].masked_fill_(~visible, -torch.inf)
        mask[..., -1] = sinks[:, None]
    grouped = q.shape[1] != k.shape[1]
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, scale=scale, enable_gqa=grouped)


def seen_positions(p, device):
    """Those that any query sees. The other rows of the cache are poison, and a mask does not hide NaN."""
    first = max(0, p.cache_len - p.window + 1) if p.window > 0 else 0
    return torch.arange(first, p.cache_len + p.tokens, device=device)


def attend_causally(q, k, v, p, sinks=None):
    """k and v are [kv_heads, seen positions, dim]. Where it can it passes no mask, which flash attention needs."""
    keys = seen_positions(p, q.device)
    distance = keys[-p.tokens :, None] - keys
    visible = (distance >= 0) & (distance < (p.window or len(keys)))
    operands = q.transpose(0, 1)[None], k[None], v[None], p.scale
    if sinks is None and p.tokens == 1:
        y = attend(*operands)
    elif sinks is None and p.cache_len == 0 and p.window == 0:
        y = attend(*operands, is_causal=True)
    else:
        y = attend(*operands, visible, sinks)
    return y[0].transpose(0, 1)


def attention(t, p):
    caches = [cache.transpose(0, 1) if p.cache_layout == "token_major" else cache for cache in (t.cache_k, t.cache_v)]
    k, v = (cache[:, seen_positions(p, cache.device)] for cache in caches)
    t.y = attend_causally(t.q, k, v, p, t.sinks)


def paged_attention(t, p):
    positions = seen_positions(p, t.q.device)
    slots = t.block_table[positions // p.block_size], positions % p.block_size
    t.y = attend_causally(t.q, t.cache_k[slots].transpose(0, 1), t.cache_v[slots].transpose(0, 1), p)


def sparse_attention(t, p):
    """Each token is a batch of its own."""
    listed = t.indices >= 0
    rows = torch.where(listed[..., None], t.kv[t.indices], 0)[:, None]
    t.y = attend(t.q[:, :, None], rows, rows, p.scale, listed[:, None, None], t.sinks)[:, :, 0]
