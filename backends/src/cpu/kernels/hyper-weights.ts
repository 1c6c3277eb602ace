import { sigmoid } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { copy, f32, softmaxInPlace } from '../vectors.ts';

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
  const mu = operands.input('mu');
  const base = operands.input('base');
  const scale = operands.input('scale');
  const pre = operands.output('pre');
  const post = pre_only ? new Float32Array(0) : operands.output('post');
  const mix = pre_only ? new Float32Array(0) : operands.output('mix');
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
