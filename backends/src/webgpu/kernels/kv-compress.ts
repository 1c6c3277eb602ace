import { builtin } from '../builtin.ts';

const code = /* wgsl */ `
struct Slot { logit: f32, value: f32 }

// With overlap, positions of the closing block give their second half, and those of the block before their first.
fn slot_at(position: u32, block_start: u32, channel: u32) -> Slot {
  let column = channel + select(0, p.overlap * p.width, position >= block_start);
  let at = position % p.ring * p.values_step + column;
  return Slot(load_logits(at) + load_ape(position % p.rate * p.ape_step + column), load_values(at));
}

fn pooled(end: u32, channel: u32) -> f32 {
  let block_start = end - p.rate;
  let first = block_start - min(block_start, p.overlap * p.rate);
  var highest = LOWEST;
  for (var position = first; position < end; position++) {
    highest = max(highest, slot_at(position, block_start, channel).logit);
  }
  var total = 0.0;
  var sum = 0.0;
  for (var position = first; position < end; position++) {
    let slot = slot_at(position, block_start, channel);
    let weight = decay(slot.logit - highest);
    total += weight;
    sum += weight * slot.value;
  }
  return sum / total;
}

fn run(index: u32) {
  let end = u32(load_positions(index / p.width) + 1);
  var y = 0.0;
  if (end > 0 && end % p.rate == 0) { y = pooled(end, index % p.width); }
  store_y(index, y);
}`;

export const kv_compress = builtin<'kv_compress'>(({ tokens, rate, width, ring, overlap }) => ({
  code,
  items: tokens * width,
  sizes: { rate, width, ring, overlap },
}));
