import { sigmoid, softplus } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { sequencesOf } from '../state-pool.ts';
import { addScaled, copy, dotInto, f32, softmaxInPlace } from '../vectors.ts';

export const delta_gates = cpuKernel<'delta_gates'>((operands, { tokens, heads, rate_form }) => {
  const a = operands.input('a', { width: heads });
  const b = operands.input('b', { width: heads });
  const rates = operands.input('rate');
  const biases = operands.input('dt_bias');
  const logDecay = operands.output('log_decay', { width: heads });
  const beta = operands.output('beta', { width: heads });
  const isLog = rate_form === 'log';
  return () => {
    for (let head = 0; head < heads; head++) {
      const rate = isLog ? -f32(Math.exp(rates[head])) : rates[head];
      for (let at = head; at < tokens * heads; at += heads) {
        logDecay[at] = rate * softplus(f32(a[at] + biases[head]));
        beta[at] = sigmoid(b[at]);
      }
    }
  };
});

export const gated_delta_rule = cpuKernel<'gated_delta_rule'>((operands, params) => {
  const { key_heads, value_heads, key_dim, value_dim, scale } = params;
  const q = operands.input('q', { width: key_dim });
  const k = operands.input('k', { width: key_dim });
  const v = operands.input('v', { width: value_dim });
  const logDecay = operands.input('log_decay', { width: value_heads });
  const beta = operands.input('beta', { width: value_heads });
  const state = operands.updated('state', { width: value_dim });
  const y = operands.output('y', { width: value_dim });
  const { starts, slots, hasState } = sequencesOf(operands, params);
  const delta = new Float32Array(value_dim);
  const headSize = key_dim * value_dim;
  const isTiled = params.head_order === 'tiled';

  const step = (row: number, keyAt: number, stateAt: number): void => {
    const valueAt = row * value_dim;
    const decay = f32(Math.exp(logDecay[row]));
    for (let i = stateAt; i < stateAt + headSize; i++) state[i] *= decay;
    delta.fill(0);
    for (let i = 0; i < key_dim; i++) addScaled(delta, 0, k, keyAt + i, state, stateAt + i * value_dim, value_dim);
    for (let j = 0; j < value_dim; j++) delta[j] = beta[row] * f32(v[valueAt + j] - delta[j]);
    for (let i = 0; i < key_dim; i++) {
      addScaled(state, stateAt + i * value_dim, k, keyAt + i, delta, 0, value_dim);
      addScaled(y, valueAt, q, keyAt + i, state, stateAt + i * value_dim, value_dim);
    }
    for (let j = valueAt; j < valueAt + value_dim; j++) y[j] *= f32(scale);
  };

  const runHead = (seq: number, head: number): void => {
    const keyHead = isTiled ? head % key_heads : Math.floor((head * key_heads) / value_heads);
    const stateAt = (slots[seq] * value_heads + head) * headSize;
    if (hasState[seq] === 0) state.fill(0, stateAt, stateAt + headSize);
    for (let t = starts[seq]; t < starts[seq + 1]; t++)
      step(t * value_heads + head, (t * key_heads + keyHead) * key_dim, stateAt);
  };

  return () => {
    y.fill(0);
    for (let seq = 0; seq < slots.length; seq++) {
      if (starts[seq] === starts[seq + 1]) continue;
      for (let head = 0; head < value_heads; head++) runHead(seq, head);
    }
  };
});

export const kv_compress = cpuKernel<'kv_compress'>((operands, { tokens, rate, width, ring, overlap }) => {
  const blocks = overlap ? 2 : 1;
  const channels = blocks * width;
  const values = operands.input('values', { width: channels });
  const logits = operands.input('logits', { width: channels });
  const ape = operands.input('ape', { width: channels });
  const positions = operands.indices('positions');
  const y = operands.output('y', { width });
  const weights = new Float32Array(blocks * rate);
  const pooled = new Float32Array(blocks * rate);

  const pool = (token: number, channel: number): void => {
    const end = positions[token] + 1;
    const count = Math.min(blocks * rate, end);
    for (let slot = 0; slot < count; slot++) {
      const position = end - count + slot;
      const column = overlap && position >= end - rate ? width + channel : channel;
      const at = (position % ring) * channels + column;
      weights[slot] = logits[at] + ape[(position % rate) * channels + column];
      pooled[slot] = values[at];
    }
    softmaxInPlace(weights, 0, count);
    dotInto(y, token * width + channel, weights, 0, pooled, 0, count);
  };

  return () => {
    y.fill(0);
    for (let t = 0; t < tokens; t++) {
      if ((positions[t] + 1) % rate !== 0) continue;
      for (let channel = 0; channel < width; channel++) pool(t, channel);
    }
  };
});

/** Gives a function that turns the n × n logits at an index into a doubly stochastic matrix. */
function sinkhorn(mix: Float32Array, n: number, iterations: number, eps: number): (start: number) => void {
  const normalize = (start: number, across: number, along: number): void => {
    for (let first = start; first < start + n * across; first += across) {
      let total = 0;
      for (let i = 0; i < n; i++) total = f32(total + mix[first + i * along]);
      for (let i = 0; i < n; i++) mix[first + i * along] /= f32(total + eps);
    }
  };
  return (start) => {
    for (let row = 0; row < n; row++) softmaxInPlace(mix, start + row * n, n);
    for (let i = start; i < start + n * n; i++) mix[i] += eps;
    normalize(start, 1, n);
    for (let round = 1; round < iterations; round++) {
      normalize(start, n, 1);
      normalize(start, 1, n);
    }
  };
}

export const hyper_weights = cpuKernel<'hyper_weights'>((operands, params) => {
  const { tokens, streams: n, iterations, pre_only } = params;
  const eps = f32(params.eps);
  const base = operands.input('base');
  const mu = operands.input('mu', { width: base.length });
  const scale = operands.input('scale');
  const pre = operands.output('pre', { width: n });
  const post = pre_only ? new Float32Array(0) : operands.output('post', { width: n });
  const mix = pre_only ? new Float32Array(0) : operands.output('mix', { width: n });
  const balance = sinkhorn(mix, n, iterations, eps);
  const logits = new Float32Array(base.length);
  return () => {
    for (let t = 0; t < tokens; t++) {
      for (let i = 0; i < logits.length; i++) {
        logits[i] = scale[Math.min(Math.floor(i / n), 2)] * mu[t * logits.length + i] + base[i];
      }
      for (let j = 0; j < n; j++) pre[t * n + j] = sigmoid(logits[j]) + eps;
      if (pre_only) continue;
      for (let j = 0; j < n; j++) post[t * n + j] = 2 * sigmoid(logits[n + j]);
      copy(logits, 2 * n, mix, t * n * n, n * n);
      balance(t * n * n);
    }
  };
});
