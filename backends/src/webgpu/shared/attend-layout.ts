/**
 * A team takes four query heads that share their keys, one in each component of a vec4f, and a split of the keys.
 * Its part of `scratch` holds the highest score, the sum of weights, and then the weighted values, by dimension.
 */
export const LAYOUT = /* wgsl */ `
struct Heads { token: u32, kv_head: u32, first: u32, count: u32 }

fn heads_of(bundle: u32) -> Heads {
  let per_kv_head = ceil_div(p.group, 4);
  let within = bundle % per_kv_head * 4;
  let kv_head = bundle / per_kv_head % p.kv_heads;
  return Heads(bundle / per_kv_head / p.kv_heads, kv_head, kv_head * p.group + within, min(4, p.group - within));
}

fn query_rows(heads: Heads) -> vec4u {
  return heads.token * p.kv_heads * p.group + heads.first + min(vec4u(0, 1, 2, 3), vec4u(heads.count - 1));
}

fn part_start(bundle: u32, split: u32) -> u32 { return (bundle * p.splits + split) * (2 + p.head_dim); }`;
