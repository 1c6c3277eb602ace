import { cpuKernel } from '../kernel.ts';
import { f32 } from '../vectors.ts';

export const rope = cpuKernel<'rope'>((operands, params) => {
  const { tokens, heads, head_dim, rotary_dim } = params;
  const x = operands.input('x', { width: head_dim });
  const positions = operands.indices('positions');
  const frequencies = operands.input('inv_freq');
  const y = operands.output('y', { width: head_dim });
  const pairs = rotary_dim / 2;
  const start = params.placement === 'tail' ? head_dim - rotary_dim : 0;
  const [step, partner] = params.pairing === 'half' ? [1, pairs] : [2, 1];
  const direction = params.inverse ? -1 : 1;
  const gain = f32(params.gain);
  return () => {
    y.set(x);
    for (let t = 0; t < tokens; t++) {
      for (let pair = 0; pair < pairs; pair++) {
        const angle = direction * f32(f32(positions[t]) * frequencies[pair]);
        const cos = f32(gain * f32(Math.cos(angle)));
        const sin = f32(gain * f32(Math.sin(angle)));
        for (let head = 0; head < heads; head++) {
          const at = (t * heads + head) * head_dim + start + pair * step;
          const a = y[at];
          const b = y[at + partner];
          y[at] = f32(a * cos) - f32(b * sin);
          y[at + partner] = f32(a * sin) + f32(b * cos);
        }
      }
    }
  };
});
