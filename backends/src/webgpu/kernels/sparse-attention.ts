import { builtin } from '../builtin.ts';
import { attend } from '../shared/attend.ts';

const addressing = /* wgsl */ `
fn slots_of(token: u32) -> vec2u { return vec2u(token, token + 1) * p.picks; }

fn key_start(kv_head: u32, slot: u32) -> u32 {
  let row = load_indices(slot);
  return select(NO_KEY, u32(row) * p.head_dim, row >= 0);
}`;

export const sparse_attention = builtin<'sparse_attention'>((params, context) => {
  const { picks } = params;
  return attend(
    { ...params, kv_heads: 1, maxSlots: picks, cache: ['kv', 'kv'], addressing, sizes: { picks } },
    context,
  );
});
