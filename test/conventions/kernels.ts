// Plain float64 kernels for the default of every convention. They share nothing with opdiff's specs or kernels.

const range = (count) => Array.from({ length: count }, (_, index) => index);
const rowOf = (values, row, width) => values.subarray(row * width, (row + 1) * width);

function dot(left, right) {
  let total = 0;
  for (let i = 0; i < left.length; i++) total += left[i] * right[i];
  return total;
}

export function matmul({ w, x, y }, { tokens = 1, rows, cols }) {
  for (let token = 0; token < tokens; token++)
    for (let row = 0; row < rows; row++) y[token * rows + row] = dot(rowOf(w, row, cols), rowOf(x, token, cols));
}

/** `rowsOf` gives the row of the cache and the row of the new values for one head and token. */
function append(rowsOf) {
  return ({ cache_k, cache_v, new_k, new_v }, params) => {
    const { kv_heads, head_dim, new_tokens } = params;
    for (let head = 0; head < kv_heads; head++)
      for (let token = 0; token < new_tokens; token++) {
        const [target, source] = rowsOf(head, token, params);
        cache_k.set(rowOf(new_k, source, head_dim), target * head_dim);
        cache_v.set(rowOf(new_v, source, head_dim), target * head_dim);
      }
  };
}

export function rope({ x, positions, inv_freq, y }, params) {
  const { tokens, heads, head_dim, rotary_dim, pairing, placement, inverse, gain } = params;
  const pairs = rotary_dim / 2;
  y.set(x);
  for (let row = 0; row < tokens * heads; row++) {
    const start = row * head_dim + (placement === 'tail' ? head_dim - rotary_dim : 0);
    for (let pair = 0; pair < pairs; pair++) {
      const first = start + (pairing === 'half' ? pair : 2 * pair);
      const second = first + (pairing === 'half' ? pairs : 1);
      const angle = (inverse ? -1 : 1) * positions[Math.floor(row / heads)] * inv_freq[pair];
      const [a, b] = [x[first], x[second]];
      y[first] = gain * (a * Math.cos(angle) - b * Math.sin(angle));
      y[second] = gain * (a * Math.sin(angle) + b * Math.cos(angle));
    }
  }
}

function probabilities(scores, sink = -Infinity) {
  const top = scores.reduce((best, score) => Math.max(best, score), sink);
  const weights = scores.map((score) => Math.exp(score - top));
  const total = weights.reduce((sum, weight) => sum + weight, Math.exp(sink - top));
  return weights.map((weight) => weight / total);
}

function attend(query, keys, values, scale, sink) {
  const scores = keys.map((key) => scale * dot(query, key));
  const mixed = new Float64Array(query.length);
  probabilities(scores, sink).forEach((weight, slot) => {
    for (let i = 0; i < mixed.length; i++) mixed[i] += weight * values[slot][i];
  });
  return mixed;
}

function sparseAttention({ q, kv, indices, sinks, y }, { tokens, heads, head_dim, picks, scale }) {
  for (let row = 0; row < tokens * heads; row++) {
    const listed = [...rowOf(indices, Math.floor(row / heads), picks)].filter((index) => index >= 0);
    const rows = listed.map((index) => rowOf(kv, index, head_dim));
    y.set(attend(rowOf(q, row, head_dim), rows, rows, scale, sinks[row % heads]), row * head_dim);
  }
}

/** `cacheRow` gives the row of a cache that holds one kv head at one position. */
export function attention(cacheRow = (head, position, { capacity }) => head * capacity + position) {
  return ({ q, cache_k, cache_v, sinks, y }, params) => {
    const { tokens, heads, kv_heads, head_dim, cache_len, window, scale } = params;
    for (let row = 0; row < tokens * heads; row++) {
      const head = row % heads;
      const kvHead = Math.floor(head / (heads / kv_heads));
      const seen = range(cache_len + Math.floor(row / heads) + 1).slice(-window);
      const rowsOf = (cache) => seen.map((position) => rowOf(cache, cacheRow(kvHead, position, params), head_dim));
      y.set(attend(rowOf(q, row, head_dim), rowsOf(cache_k), rowsOf(cache_v), scale, sinks?.[head]), row * head_dim);
    }
  };
}

function rmsNorm({ x, weight, y }, { rows, cols, eps, weight_offset }) {
  for (let row = 0; row < rows; row++) {
    const values = rowOf(x, row, cols);
    const root = Math.sqrt(dot(values, values) / cols + eps);
    for (let col = 0; col < cols; col++)
      y[row * cols + col] = (values[col] / root) * (weight ? weight_offset + weight[col] : 1);
  }
}

function softmax({ x, y }, { rows, cols, scale }) {
  for (let row = 0; row < rows; row++)
    y.set(probabilities(Array.from(rowOf(x, row, cols), (value) => scale * value)), row * cols);
}

function siluMul({ gate, up, y }, { count }) {
  for (let i = 0; i < count; i++) y[i] = (gate[i] / (1 + Math.exp(-gate[i]))) * up[i];
}

/** `choose` picks among the columns that hold a row's maximum. */
export function argmax(choose = (tied) => tied[0]) {
  return ({ x, index }, { rows, cols }) => {
    for (let row = 0; row < rows; row++) {
      const values = rowOf(x, row, cols);
      const top = values.reduce((best, value) => Math.max(best, value));
      index[row] = choose(range(cols).filter((col) => values[col] === top));
    }
  };
}

function shortConv({ x, weight, state, y }, { tokens, channels, width }) {
  const stream = Float64Array.from([...state, ...x]);
  for (let token = 0; token < tokens; token++)
    for (let channel = 0; channel < channels; channel++) {
      const taps = range(width).map((tap) => stream[(token + tap) * channels + channel]);
      y[token * channels + channel] = dot(rowOf(weight, channel, width), taps);
    }
  state.set(stream.subarray(tokens * channels));
}

export const PLAIN = {
  kv_cache_append_head_major: append((head, token, { capacity, cache_len, new_tokens }) => [
    head * capacity + cache_len + token,
    head * new_tokens + token,
  ]),
  kv_cache_append_token_major: append((head, token, { kv_heads, cache_len }) => [
    (cache_len + token) * kv_heads + head,
    token * kv_heads + head,
  ]),
  matvec: matmul,
  matmul,
  rope,
  sparse_attention: sparseAttention,
  attention: attention(),
  rms_norm: rmsNorm,
  softmax,
  silu_mul: siluMul,
  argmax: argmax(),
  short_conv: shortConv,
};
