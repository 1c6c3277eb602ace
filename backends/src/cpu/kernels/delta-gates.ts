import { sigmoid, softplus } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';
import { f32 } from '../vectors.ts';

export const delta_gates = cpuKernel<'delta_gates'>((operands, { tokens, heads, rate_form }) => {
  const a = operands.input('a');
  const b = operands.input('b');
  const rates = operands.input('rate');
  const biases = operands.input('dt_bias');
  const logDecay = operands.output('log_decay');
  const beta = operands.output('beta');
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
