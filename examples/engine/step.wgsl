// One position of a toy model: a short convolution, a mean over the cache, and the logits with their argmax.
const HIDDEN = 32u;
const VOCAB = 64u;

struct Input {
  position: u32,
  // -1 stands for `frame`.
  token: i32,
  frame: array<f32, HIDDEN>,
}

struct State {
  previous: array<f32, HIDDEN>,
  cache: array<array<f32, HIDDEN>>,
}

struct Output {
  choice: u32,
  logits: array<f32, VOCAB>,
}

@group(0) @binding(0) var<storage> embedding: array<array<f32, HIDDEN>, VOCAB>;
@group(0) @binding(1) var<storage> input: Input;
@group(0) @binding(2) var<storage, read_write> state: State;
@group(0) @binding(3) var<storage, read_write> output: Output;

fn mix_channel(channel: u32) -> f32 {
  var x = input.frame[channel];
  if (input.token >= 0) {
    x = embedding[input.token][channel];
  }
  let convolved = tanh(x - 0.7 * state.previous[channel]);
  state.previous[channel] = x;
  state.cache[input.position][channel] = convolved;
  var sum = 0.0;
  for (var position = 0u; position <= input.position; position++) {
    sum += state.cache[position][channel];
  }
  return convolved + sum / f32(input.position + 1u);
}

@compute @workgroup_size(1)
fn main() {
  var hidden: array<f32, HIDDEN>;
  for (var channel = 0u; channel < HIDDEN; channel++) {
    hidden[channel] = mix_channel(channel);
  }
  var best = 0u;
  for (var token = 0u; token < VOCAB; token++) {
    var logit = 0.0;
    for (var channel = 0u; channel < HIDDEN; channel++) {
      logit += embedding[token][HIDDEN - 1u - channel] * hidden[channel];
    }
    output.logits[token] = logit;
    best = select(best, token, logit > output.logits[best]);
  }
  output.choice = best;
}
