"""opdiff's attention ops in terms of scaled_dot_product_attention."""

from types import SimpleNamespace

import torch
import torch.nn.functional as F

from fp8 import FP8


def with_lse(q, k, v, mask, scale):
    """Only the kernels behind scaled_dot_product_attention give the log-sum-exp. They take no groups of heads."""
    q, k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1).contiguous() for x in (q, k, v))
    if not q.is_cuda:
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=mask, scale=scale)
    keys = k.shape[-2]
    aligned = F.pad(mask, (0, -keys % 16))[..., :keys].expand(*q.shape[:-1], keys)
    y, lse, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(q, k, v, aligned, True, scale=scale)
    return y, lse[..., : q.shape[-2]]


def attend(q, k, v, scale, mask=None, sinks=None, is_causal=False, has_lse=False):
    """q is [batch, heads, queries, dim]. A sink is one more key, of zeros, whose score comes from the mask."""
    if sinks is not None:
        k, v = F.pad(k, (0, 0, 0, 1)), F.pad(v, (0, 0, 0, 1))
        mask = F.pad(mask.expand(*q.shape[:-1], -1), (0, 1))
        mask[..., -1] = sinks[:, None]
    if has_lse:
        return with_lse(q, k, v, mask, scale)
    grouped = q.shape[1] != k.shape[1]
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, scale=scale, enable_gqa=grouped), None


def seen_positions(p, device):
    """Those that any query sees. The other rows of the cache are poison, and a mask does not hide NaN."""
    first = max(0, p.cache_len - p.window + 1) if p.window > 0 else 0
    return torch.arange(first, p.cache_len + p.tokens, device=device)


def mask_of(q, given, p):
    """The causal rule, the window and the given mask as one, in the type of q as CUDA's kernels need."""
    keys = seen_positions(p, q.device)
    mask = q.new_zeros(p.tokens, len(keys)) if given is None else given[:, keys].to(q.dtype)
    if not p.causal:
        return mask
    distance = keys[-p.tokens :, None] - keys
    return mask.masked_fill((distance < 0) | (distance >= (p.window or len(keys))), -torch.inf)


def attend_sequence(t, k, v, p, own=slice(None), sinks=None):
    """k and v are [kv_heads, seen positions, dim]. Where it can it passes no mask, which flash attention needs."""
    q = t.q[own]
    if p.cache_type in FP8:
        k, v = ((x.float() * s).to(q.dtype) for x, s in ((k, t.k_scale), (v, t.v_scale)))
    operands = q.transpose(0, 1)[None], k[None], v[None], p.scale
    plain = sinks is None and not p.has_mask and not p.has_lse
    if plain and (p.tokens == 1 or not p.causal):
        y, lse = attend(*operands)
    elif plain and p.cache_len == 0 and p.window == 0:
        y, lse = attend(*operands, is_causal=True)
    else:
        y, lse = attend(*operands, mask_of(q, t.mask[own] if p.has_mask else None, p), sinks, has_lse=p.has_lse)
    t.y[own] = y[0].transpose(0, 1)
    if p.has_lse:
        t.lse[own] = lse[0].T


def attention(t, p):
    caches = [cache.transpose(0, 1) if p.cache_layout == "token_major" else cache for cache in (t.cache_k, t.cache_v)]
    k, v = (cache[:, seen_positions(p, cache.device) % p.capacity] for cache in caches)
    attend_sequence(t, k, v, p, sinks=t.sinks)


def sequences(t, p, tokens):
    """For each sequence that is not empty: its tokens, its block table, and the positions before its first token."""
    if not p.batched:
        return [(slice(0, tokens), t.block_table, p.cache_len)]
    starts = t.seq_starts.tolist()
    each = zip(map(slice, starts, starts[1:]), t.block_table, t.cache_lens.tolist())
    return [(own, table, past) for own, table, past in each if own.stop > own.start]


def paged_attention(t, p):
    for own, table, past in sequences(t, p, p.tokens):
        alone = SimpleNamespace(**{**vars(p), "tokens": own.stop - own.start, "cache_len": past})
        positions = seen_positions(alone, t.q.device)
        slots = table[positions // p.block_size], positions % p.block_size
        attend_sequence(t, t.cache_k[slots].transpose(0, 1), t.cache_v[slots].transpose(0, 1), alone, own)


def sparse_attention(t, p):
    """Each token is a batch of its own."""
    listed = t.indices >= 0
    rows = torch.where(listed[..., None], t.kv[t.indices], 0)[:, None]
    mask = torch.where(listed, 0, -torch.inf).to(t.q.dtype)[:, None, None]
    y, _ = attend(t.q[:, :, None], rows, rows, p.scale, mask, t.sinks)
    t.y = y[:, :, 0]
