import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn score_of(token: u32, entry: u32) -> f32 {
  var score = 0.0;
  for (var head = token * p.heads; head < (token + 1) * p.heads; head++) {
    var products = vec4f();
    for (var column = 0u; column < p.head_dim; column += 4) {
      products += quad_q(head * p.head_dim, column, p.head_dim) * quad_keys(entry * p.head_dim, column, p.head_dim);
    }
    score += load_weights(head) * max(0, dot(products, vec4f(1)));
  }
  return p.scale * score;
}

fn run(index: u32) {
  let token = index / p.entries;
  let entry = index % p.entries;
  var score = 0.0;
  if (i32(entry) < load_lengths(token)) { score = score_of(token, entry); }
  store_scores(index, score);
}`;

export const indexer_scores = builtin<'indexer_scores'>(({ tokens, heads, head_dim, entries, scale }) => ({
  code,
  items: tokens * entries,
  sizes: { heads, head_dim, entries },
  reals: { scale },
}));
