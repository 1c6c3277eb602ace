import { cpuKernel } from '../kernel.ts';
import { copy, f32 } from '../vectors.ts';

export const short_conv = cpuKernel<'short_conv'>((operands, { tokens, channels, width }) => {
  const x = operands.input('x');
  const weight = operands.input('weight');
  const state = operands.updated('state');
  const y = operands.output('y');
  const history = new Float32Array(state.length + x.length);
  return () => {
    history.set(state);
    history.set(x, state.length);
    for (let t = 0; t < tokens; t++) {
      for (let channel = 0; channel < channels; channel++) {
        let sum = 0;
        for (let tap = 0; tap < width; tap++) {
          sum = f32(sum + weight[channel * width + tap] * history[(t + tap) * channels + channel]);
        }
        y[t * channels + channel] = sum;
      }
    }
    copy(history, x.length, state, 0, state.length);
  };
});
