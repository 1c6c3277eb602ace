import { cpuKernel } from '../kernel.ts';
import { dotInto, softmaxInPlace } from '../vectors.ts';

export const kv_compress = cpuKernel<'kv_compress'>((operands, { tokens, rate, width, ring, overlap }) => {
  const values = operands.input('values');
  const logits = operands.input('logits');
  const ape = operands.input('ape');
  const positions = operands.indices('positions');
  const y = operands.output('y');
  const blocks = overlap ? 2 : 1;
  const channels = blocks * width;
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
