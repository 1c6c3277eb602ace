import { builtin } from '../builtin.ts';

/** An item is `width` tokens of one channel. Only a channel's first item reads the state, so it can move the state on. */
const SHORT_CONV = /* wgsl */ `
// Row of the state followed by x.
fn history(row: u32, channel: u32) -> f32 {
  let kept = p.width - 1;
  if (row < kept) { return load_state(row * p.channels + channel); }
  return load_x((row - kept) * p.channels + channel);
}

fn run(item: u32) {
  let channel = item % p.channels;
  let first = item / p.channels * p.width;
  for (var token = first; token < min(first + p.width, p.tokens); token++) {
    var sum = 0.0;
    for (var tap = 0u; tap < p.width; tap++) {
      sum += load_weight(channel * p.width + tap) * history(token + tap, channel);
    }
    store_y(token * p.channels + channel, sum);
  }
  if (first > 0) { return; }
  for (var row = 0u; row < p.width - 1; row++) {
    store_state(row * p.channels + channel, history(p.tokens + row, channel));
  }
}`;

export const short_conv = builtin<'short_conv'>(({ tokens, channels, width }) => ({
  code: SHORT_CONV,
  items: channels * Math.ceil(tokens / width),
  storesOnce: true,
  sizes: { tokens, channels, width },
}));
