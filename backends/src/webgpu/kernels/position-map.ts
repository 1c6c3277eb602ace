import { builtin } from '../builtin.ts';

const MAPPINGS = ['position', 'ring', 'block_start', 'closed_count', 'closed_entry'];

const code = /* wgsl */ `
fn mapped(position: i32, period: i32, base: i32) -> i32 {
  switch (p.mapping) {
    case ${MAPPINGS.indexOf('ring')}: { return base + position % period; }
    case ${MAPPINGS.indexOf('block_start')}: { return position - position % period; }
    case ${MAPPINGS.indexOf('closed_count')}: { return (position + 1) / period; }
    case ${MAPPINGS.indexOf('closed_entry')}: {
      return select(-1, base + position / period, (position + 1) % period == 0);
    }
    default: { return position; }
  }
}

fn run(token: u32) {
  store_y(token, mapped(i32(p.cache_len + token), i32(p.period), i32(p.base)));
}`;

export const position_map = builtin<'position_map'>(({ tokens, cache_len, mapping, period, base }) => ({
  code,
  items: tokens,
  sizes: { cache_len, mapping: MAPPINGS.indexOf(mapping), period, base },
}));
