import { cpuKernel } from '../kernel.ts';
import { sequencesOf } from '../state-pool.ts';
import { copy, f32 } from '../vectors.ts';

export const short_conv = cpuKernel<'short_conv'>((operands, params) => {
  const { channels, width } = params;
  const x = operands.input('x', { width: channels });
  const weight = operands.input('weight', { width });
  const state = operands.updated('state', { width: channels });
  const y = operands.output('y', { width: channels });
  const { starts, slots, hasState } = sequencesOf(operands, params);
  const kept = (width - 1) * channels;
  const history = new Float32Array(kept + x.length);

  const convolve = (start: number, tokens: number): void => {
    for (let t = 0; t < tokens; t++) {
      for (let channel = 0; channel < channels; channel++) {
        let sum = 0;
        for (let tap = 0; tap < width; tap++) {
          sum = f32(sum + weight[channel * width + tap] * history[(t + tap) * channels + channel]);
        }
        y[(start + t) * channels + channel] = sum;
      }
    }
  };

  return () => {
    for (let seq = 0; seq < slots.length; seq++) {
      const tokens = starts[seq + 1] - starts[seq];
      if (tokens === 0) continue;
      if (hasState[seq] === 0) history.fill(0, 0, kept);
      else copy(state, slots[seq] * kept, history, 0, kept);
      copy(x, starts[seq] * channels, history, kept, tokens * channels);
      convolve(starts[seq], tokens);
      copy(history, tokens * channels, state, slots[seq] * kept, kept);
    }
  };
});
