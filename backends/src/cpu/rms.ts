import { dotInto, f32 } from './vectors.ts';

/** Gives a function that sets one row of `y` to that of `x` over its root mean square. `y` may be `x`. */
export function rmsNormalizer(x: Float32Array, y: Float32Array, cols: number, eps: number): (row: number) => void {
  const squares = new Float32Array(1);
  return (row) => {
    const start = row * cols;
    dotInto(squares, 0, x, start, x, start, cols);
    const root = f32(Math.sqrt(f32(f32(squares[0] / cols) + f32(eps))));
    for (let i = start; i < start + cols; i++) y[i] = x[i] / root;
  };
}
