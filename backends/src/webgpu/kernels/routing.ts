import { builtin } from '../builtin.ts';

/** Each defines `score_of`, and `start_scoring`, which is called first for a token. */
const SCORINGS = {
  sqrt_softplus: /* wgsl */ `
fn start_scoring(token: u32) {}

fn score_of(token: u32, expert: u32) -> f32 {
  let logit = logit_of(token, expert);
  // Far below zero softplus is exp, whose root stays a normal number long after it does not.
  return select(sqrt(softplus(logit)), decay(min(logit, 0) / 2), logit < -40);
}`,
  sigmoid: /* wgsl */ `
fn start_scoring(token: u32) {}

fn score_of(token: u32, expert: u32) -> f32 { return sigmoid(logit_of(token, expert)); }`,
  softmax: /* wgsl */ `
var<private> top_logit: f32;
var<private> softmax_total: f32;

fn start_scoring(token: u32) {
  top_logit = LOWEST;
  for (var expert = 0u; expert < p.experts; expert++) { top_logit = max(top_logit, logit_of(token, expert)); }
  softmax_total = 0;
  for (var expert = 0u; expert < p.experts; expert++) { softmax_total += decay(logit_of(token, expert) - top_logit); }
}

fn score_of(token: u32, expert: u32) -> f32 { return decay(logit_of(token, expert) - top_logit) / softmax_total; }`,
};

/** A group's score lies in `z` of its first expert, and whether the group is kept in `w`. The others count as taken. */
const DROP_GROUPS = /* wgsl */ `
fn group_score(first: u32) -> f32 {
  var best = first;
  for (var at = first + 1; at < first + p.group_size; at++) {
    if (sort_key(scratch[at].x) > sort_key(scratch[best].x)) { best = at; }
  }
  if (p.best_two == 0) { return scratch[best].x; }
  var second = select(first, first + 1, best == first);
  for (var at = first; at < first + p.group_size; at++) {
    if (at != best && sort_key(scratch[at].x) > sort_key(scratch[second].x)) { second = at; }
  }
  return scratch[best].x + scratch[second].x;
}

fn drop_groups(start: u32) {
  let end = start + p.experts;
  for (var first = start; first < end; first += p.group_size) { scratch[first].z = group_score(first); }
  for (var kept = 0u; kept < p.groups_kept; kept++) {
    var best = start;
    var best_key = 0u;
    for (var first = start; first < end; first += p.group_size) {
      let key = select(0, sort_key(scratch[first].z), scratch[first].w == 0);
      if (key > best_key) {
        best = first;
        best_key = key;
      }
    }
    scratch[best].w = 1;
  }
  for (var at = start; at < end; at++) { scratch[at].y = 1 - scratch[at - (at - start) % p.group_size].w; }
}`;

/**
 * Scores are computed once and kept, so that every comparison sees the same bits. Beside each lies whether it is
 * taken.
 */
const learned = (hasBias: boolean, isGrouped: boolean): string => /* wgsl */ `${isGrouped ? DROP_GROUPS : ''}

fn choose(token: u32) {
  let start = token * p.experts;
  for (var expert = 0u; expert < p.experts; expert++) {
    scratch[start + expert] = vec4f(score_of(token, expert)${hasBias ? ' + load_bias(expert)' : ''}, 0, 0, 0);
  }
  ${isGrouped ? 'drop_groups(start);' : ''}
  for (var pick = 0u; pick < p.picks; pick++) {
    var best = 0u;
    var best_key = 0u;
    for (var expert = 0u; expert < p.experts; expert++) {
      let key = select(0, sort_key(scratch[start + expert].x), scratch[start + expert].y == 0);
      if (key > best_key) {
        best = expert;
        best_key = key;
      }
    }
    scratch[start + best].y = 1;
    store_ids(token * p.picks + pick, i32(best));
  }
}`;

const HASHED = /* wgsl */ `
fn choose(token: u32) {
  let start = u32(load_token_ids(token)) * p.picks;
  for (var pick = 0u; pick < p.picks; pick++) { copy_table_to_ids(start + pick, token * p.picks + pick); }
}`;

const EXPERT_ROUTE = /* wgsl */ `
fn logit_of(token: u32, expert: u32) -> f32 { return load_logits(token * p.logits_step + expert); }

fn run(token: u32) {
  start_scoring(token);
  choose(token);
  let first = token * p.picks;
  var total = 0.0;
  for (var slot = first; slot < first + p.picks; slot++) { total += score_of(token, u32(load_ids(slot))); }
  let divisor = select(1, total + p.eps, p.renormalize == 1);
  for (var slot = first; slot < first + p.picks; slot++) {
    store_weights(slot, p.route_scale * score_of(token, u32(load_ids(slot))) / divisor);
  }
}`;

export const expert_route = builtin<'expert_route'>((params) => {
  const { tokens, experts, picks, route_scale, renormalize, eps, grouping, groups, groups_kept } = params;
  const isLearned = params.routing === 'learned';
  const choose = isLearned ? learned(params.has_bias, grouping !== 'none') : HASHED;
  return {
    code: SCORINGS[params.scoring] + choose + EXPERT_ROUTE,
    items: tokens,
    sizes: {
      experts,
      picks,
      renormalize,
      group_size: experts / groups,
      groups_kept,
      best_two: grouping === 'best_two',
    },
    reals: { route_scale, eps },
    scratch: isLearned ? tokens * experts : 0,
  };
});
