import { sigmoid } from '../functions.ts';
import { cpuKernel } from '../kernel.ts';

export const elementwise = cpuKernel<'elementwise'>((operands, { rows, cols, operation, broadcast }) => {
  const a = operands.input('a');
  const b = operands.input('b');
  const y = operands.output('y');
  const [rowStep, columnStep] = { none: [cols, 1], row: [0, 1], column: [1, 0] }[broadcast];
  const adds = operation === 'add';
  const gates = operation === 'gate';
  return () => {
    for (let row = 0; row < rows; row++) {
      for (let column = 0, at = row * cols; column < cols; column++, at++) {
        const other = b[row * rowStep + column * columnStep];
        if (adds) y[at] = a[at] + other;
        else y[at] = a[at] * (gates ? sigmoid(other) : other);
      }
    }
  };
});
