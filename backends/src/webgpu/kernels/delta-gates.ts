import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
fn run(index: u32) {
  let head = index % p.heads;
  var rate = load_rate(head);
  if (p.rate_is_log == 1) { rate = -exp(rate); }
  store_log_decay(index, rate * softplus(load_a(index) + load_dt_bias(head)));
  store_beta(index, sigmoid(load_b(index)));
}`;

export const delta_gates = builtin<'delta_gates'>(({ tokens, heads, rate_form }) => ({
  code,
  items: tokens * heads,
  sizes: { heads, rate_is_log: rate_form === 'log' },
}));
