import { type Tensor, zeroTensor } from './tensor.ts';

/**
 * A float tensor, taken as [..., height, width, run], with `height` and `width` swapped, in the given shape. Every bit
 * is kept.
 */
export function withAxesSwapped(
  { dtype, data }: Tensor,
  [height, width, run = 1]: readonly number[],
  shape: readonly number[],
): Tensor {
  const swapped = zeroTensor(dtype, shape);
  const out = swapped.data;
  for (let start = 0, at = 0; start < data.length; start += height * width * run) {
    for (let across = 0; across < width; across++) {
      for (let down = 0; down < height; down++) {
        const from = start + (down * width + across) * run;
        for (let i = 0; i < run; i++) out[at++] = data[from + i];
      }
    }
  }
  return swapped;
}

/** With its last two axes swapped. */
export function transposedTensor(tensor: Tensor): Tensor {
  const [height, width] = tensor.shape.slice(-2);
  return withAxesSwapped(tensor, [height, width], [...tensor.shape.slice(0, -2), width, height]);
}
