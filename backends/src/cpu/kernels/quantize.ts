import { isQuant } from '@opdiff/harness/dtype';
import { roundUpToPower } from '../formats/encoders.ts';
import { cpuKernel } from '../kernel.ts';

export const quantize = cpuKernel<'quantize'>((operands, params) => {
  const { rows, cols, to_type, scaling, group_size, scale_type, amax_floor } = params;
  const x = operands.input('x', { width: cols });
  const y = operands.rows('y', to_type, cols);
  if (isQuant(to_type)) {
    return () => {
      for (let row = 0; row < rows; row++) y.write(row, x, row * cols);
    };
  }
  const scales = operands.output('y_scale', { type: scale_type });
  const height = { row: 1, tensor: rows, group: 1, block: group_size }[scaling];
  const width = scaling === 'group' || scaling === 'block' ? group_size : cols;
  const across = Math.ceil(cols / width);
  const top = to_type === 'fp8_e4m3' ? 448 : 57_344;
  const steps = new Float32Array(cols);
  return () => {
    scales.fill(amax_floor);
    for (let row = 0; row < rows; row++) {
      const first = Math.floor(row / height) * across;
      for (let col = 0; col < cols; col++) {
        const group = first + Math.floor(col / width);
        scales[group] = Math.max(scales[group], Math.abs(x[row * cols + col]));
      }
    }
    for (let group = 0; group < scales.length; group++) {
      scales[group] /= top;
      if (scale_type === 'ue8m0') roundUpToPower(scales, group);
    }
    for (let row = 0; row < rows; row++) {
      const first = Math.floor(row / height) * across;
      for (let col = 0; col < cols; col++) steps[col] = x[row * cols + col] / scales[first + Math.floor(col / width)];
      y.write(row, steps, 0);
    }
  };
});
