import { cpuKernel } from '../kernel.ts';
import { addScaled } from '../vectors.ts';

export const hyper_mix = cpuKernel<'hyper_mix'>((operands, { tokens, streams, cols }) => {
  const x = operands.input('x');
  const branch = operands.input('branch');
  const post = operands.input('post');
  const mix = operands.input('mix');
  const y = operands.output('y');
  return () => {
    y.fill(0);
    for (let t = 0; t < tokens; t++) {
      for (let j = 0; j < streams; j++) {
        const target = t * streams + j;
        addScaled(y, target * cols, post, target, branch, t * cols, cols);
        for (let source = t * streams; source < (t + 1) * streams; source++) {
          addScaled(y, target * cols, mix, source * streams + j, x, source * cols, cols);
        }
      }
    }
  };
});
