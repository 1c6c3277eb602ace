import { cpuKernel } from '../kernel.ts';
import { addScaled, f32 } from '../vectors.ts';

export const gated_delta_rule = cpuKernel<'gated_delta_rule'>((operands, params) => {
  const { tokens, key_heads, value_heads, key_dim, value_dim, scale } = params;
  const q = operands.input('q');
  const k = operands.input('k');
  const v = operands.input('v');
  const logDecay = operands.input('log_decay');
  const beta = operands.input('beta');
  const state = operands.updated('state');
  const y = operands.output('y');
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

  return () => {
    y.fill(0);
    for (let head = 0; head < value_heads; head++) {
      const keyHead = isTiled ? head % key_heads : Math.floor((head * key_heads) / value_heads);
      for (let t = 0; t < tokens; t++)
        step(t * value_heads + head, (t * key_heads + keyHead) * key_dim, head * headSize);
    }
  };
});
