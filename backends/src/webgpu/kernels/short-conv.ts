import { builtin } from '../builtin.ts';
import { ONE_SEQUENCE, SEQUENCES } from '../shared/state-pool.ts';

const HISTORY = /* wgsl */ `
fn state_at(own: Sequence, row: u32, channel: u32) -> u32 {
  return (own.slot * (p.width - 1) + row) * p.state_step + channel;
}

// Row of a sequence's state followed by its x.
fn history(own: Sequence, row: u32, channel: u32) -> f32 {
  let kept = p.width - 1;
  if (row >= kept) { return load_x((own.start + row - kept) * p.x_step + channel); }
  return select(0, load_state(state_at(own, row, channel)), own.has_state);
}`;

const CONVOLVE = /* wgsl */ `
fn convolve(own: Sequence, token: u32, channel: u32) -> f32 {
  var sum = 0.0;
  for (var tap = 0u; tap < p.width; tap++) {
    sum += load_weight(channel * p.weight_step + tap) * history(own, token - own.start + tap, channel);
  }
  return sum;
}`;

const SHIFT_IN = /* wgsl */ `
fn shift_in(own: Sequence, channel: u32) {
  for (var row = 0u; row < p.width - 1; row++) {
    store_state(state_at(own, row, channel), history(own, own.end - own.start + row, channel));
  }
}`;

/** An item is `width` tokens of one channel. Only a channel's first item reads the state, so it can move the state on. */
const SHORT_CONV = /* wgsl */ `${ONE_SEQUENCE}${HISTORY}${CONVOLVE}${SHIFT_IN}

fn run(item: u32) {
  let own = sequence_at(0);
  let channel = item % p.channels;
  let first = item / p.channels * p.width;
  for (var token = first; token < min(first + p.width, p.tokens); token++) {
    store_y(token * p.y_step + channel, convolve(own, token, channel));
  }
  if (first == 0) { shift_in(own, channel); }
}`;

const BATCH_OUTPUTS = /* wgsl */ `${SEQUENCES}${HISTORY}${CONVOLVE}

// The last sequence that starts at or before a token, which is p.seqs for padding.
fn seq_of(token: u32) -> u32 {
  var low = 0u;
  var high = p.seqs;
  while (low < high) {
    let middle = (low + high + 1) / 2;
    if (u32(load_seq_starts(middle)) <= token) { low = middle; } else { high = middle - 1; }
  }
  return low;
}

fn run(item: u32) {
  let token = item / p.channels;
  let channel = item % p.channels;
  let seq = seq_of(token);
  if (seq < p.seqs) { store_y(token * p.y_step + channel, convolve(sequence_at(seq), token, channel)); }
}`;

const BATCH_STATES = /* wgsl */ `${SEQUENCES}${HISTORY}${SHIFT_IN}

fn run(item: u32) {
  let own = sequence_at(item / p.channels);
  if (own.start < own.end) { shift_in(own, item % p.channels); }
}`;

export const short_conv = builtin<'short_conv'>(({ tokens, channels, width, batched, seqs }) => {
  const sizes = { tokens, channels, width };
  if (!batched) return { code: SHORT_CONV, items: channels * Math.ceil(tokens / width), storesOnce: true, sizes };
  return [
    { code: BATCH_OUTPUTS, items: tokens * channels, sizes: { ...sizes, seqs } },
    { code: BATCH_STATES, items: seqs * channels, sizes },
  ];
});
