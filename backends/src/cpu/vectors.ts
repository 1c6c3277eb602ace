/**
 * f32 arithmetic on parts of arrays. Parts are named by index, and results go into arrays, because a subarray or a
 * float returned from a call is a heap allocation.
 */

export const f32 = Math.fround;

export function copy(source: Float32Array, from: number, target: Float32Array, to: number, count: number): void {
  for (let i = 0; i < count; i++) target[to + i] = source[from + i];
}

/** `out[at]` = a·b, with fused multiply-adds in four lanes. */
export function dotInto(
  out: Float32Array,
  at: number,
  a: Float32Array,
  aFrom: number,
  b: Float32Array,
  bFrom: number,
  count: number,
): void {
  let lane0 = 0;
  let lane1 = 0;
  let lane2 = 0;
  let lane3 = 0;
  let i = 0;
  for (; i + 4 <= count; i += 4) {
    lane0 = f32(lane0 + a[aFrom + i] * b[bFrom + i]);
    lane1 = f32(lane1 + a[aFrom + i + 1] * b[bFrom + i + 1]);
    lane2 = f32(lane2 + a[aFrom + i + 2] * b[bFrom + i + 2]);
    lane3 = f32(lane3 + a[aFrom + i + 3] * b[bFrom + i + 3]);
  }
  for (; i < count; i++) lane0 = f32(lane0 + a[aFrom + i] * b[bFrom + i]);
  out[at] = f32(lane0 + lane1) + f32(lane2 + lane3);
}

/** target += `weights[which]` · source */
export function addScaled(
  target: Float32Array,
  to: number,
  weights: Float32Array,
  which: number,
  source: Float32Array,
  from: number,
  count: number,
): void {
  const weight = weights[which];
  for (let i = 0; i < count; i++) target[to + i] += weight * source[from + i];
}

export function softmaxInPlace(values: Float32Array, start: number, count: number): void {
  const end = start + count;
  let top = values[start];
  for (let i = start + 1; i < end; i++) top = Math.max(top, values[i]);
  let total = 0;
  for (let i = start; i < end; i++) {
    values[i] = Math.exp(f32(values[i] - top));
    total = f32(total + values[i]);
  }
  for (let i = start; i < end; i++) values[i] /= total;
}
