import { builtin } from '../builtin.ts';

/** One invocation owns a channel, so it can move its state on after the last token. */
const code = /* wgsl */ `
// Row of the state followed by x.
fn history(row: u32, channel: u32) -> f32 {
  let kept = p.width - 1;
  if (row < kept) { return load_state(row * p.channels + channel); }
  return load_x((row - kept) * p.channels + channel);
}

fn run(channel: u32) {
  for (var token = 0u; token < p.tokens; token++) {
    var sum = 0.0;
    for (var tap = 0u; tap < p.width; tap++) {
      sum += load_weight(channel * p.width + tap) * history(token + tap, channel);
    }
    store_y(token * p.channels + channel, sum);
  }
  for (var row = 0u; row < p.width - 1; row++) {
    store_state(row * p.channels + channel, history(p.tokens + row, channel));
  }
}`;

export const short_conv = builtin<'short_conv'>(({ tokens, channels, width }) => ({
  code,
  items: channels,
  storesOnce: true,
  sizes: { tokens, channels, width },
}));
