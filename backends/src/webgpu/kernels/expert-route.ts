import { builtin } from '../builtin.ts';

/** Scores are computed once and kept, so that every comparison sees the same bits. */
const LEARNED = /* wgsl */ `
fn choose(token: u32) {
  let start = token * p.experts;
  for (var expert = 0u; expert < p.experts; expert++) {
    scratch[start + expert].x = score_of(token, expert) + load_bias(expert);
  }
  for (var pick = 0u; pick < p.picks; pick++) {
    var best = 0u;
    for (var expert = 1u; expert < p.experts; expert++) {
      if (scratch[start + expert].x > scratch[start + best].x) { best = expert; }
    }
    scratch[start + best].x = LOWEST;
    store_ids(token * p.picks + pick, i32(best));
  }
}`;

const HASHED = /* wgsl */ `
fn choose(token: u32) {
  let start = u32(load_token_ids(token)) * p.picks;
  for (var pick = 0u; pick < p.picks; pick++) { copy_table_to_ids(start + pick, token * p.picks + pick); }
}`;

const RUN = /* wgsl */ `
fn score_of(token: u32, expert: u32) -> f32 {
  let logit = load_logits(token * p.experts + expert);
  // Far below zero softplus is exp, whose root stays a normal number long after it does not.
  return select(sqrt(softplus(logit)), decay(min(logit, 0) / 2), logit < -40);
}

fn run(token: u32) {
  choose(token);
  let first = token * p.picks;
  var total = 0.0;
  for (var slot = first; slot < first + p.picks; slot++) { total += score_of(token, u32(load_ids(slot))); }
  for (var slot = first; slot < first + p.picks; slot++) {
    store_weights(slot, p.route_scale * score_of(token, u32(load_ids(slot))) / (total + 1e-20));
  }
}`;

export const expert_route = builtin<'expert_route'>(({ tokens, experts, picks, route_scale, routing }) => ({
  code: (routing === 'learned' ? LEARNED : HASHED) + RUN,
  items: tokens,
  sizes: { experts, picks },
  reals: { route_scale },
  scratch: routing === 'learned' ? tokens * experts : 0,
}));
