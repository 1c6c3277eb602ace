// What the adapter does outside the runtime: it moves elements, and makes the table that a model stores for rope.
import type { Tensor } from 'onnxruntime-web';
import { floats } from './operator.ts';

/** [outer, inner, width] to [inner, outer, width]. */
export function swapAxes(values: ArrayLike<number>, outer: number, inner: number, width = 1): Float32Array {
  const swapped = new Float32Array(values.length);
  for (let a = 0; a < outer; a++) {
    for (let b = 0; b < inner; b++) {
      for (let i = 0; i < width; i++) swapped[(b * outer + a) * width + i] = values[(a * inner + b) * width + i];
    }
  }
  return swapped;
}

/** The cosines and the sines, with one row for each token. */
export function rotationTables(positions: ArrayLike<number>, frequencies: number[], gain: number): Tensor[] {
  const angles = Array.from(positions).flatMap((position) => frequencies.map((frequency) => position * frequency));
  return [Math.cos, Math.sin].map((wave) =>
    floats(
      angles.map((angle) => gain * wave(angle)),
      [positions.length, frequencies.length],
    ),
  );
}
