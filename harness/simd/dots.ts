// Σt, Σ|t| and Σt² of every row with every vector, where t are their products. See ../src/bounds/dot-totals.ts.

/** In this range a square times a square, and a sum of 256 such, is a normal f32. */
const SMALLEST: f64 = 1 / f64(1 << 28);
const LARGEST: f64 = f64(1 << 28);

function addLanes<T>(to: usize, lanes: v128): void {
  const halves =
    sizeof<T>() === 8
      ? lanes
      : f64x2.add(f64x2.promote_low_f32x4(lanes), f64x2.promote_low_f32x4(v128.shuffle<f64>(lanes, lanes, 1, 0)));
  store<f64>(to, load<f64>(to) + f64x2.extract_lane(halves, 0) + f64x2.extract_lane(halves, 1));
}

/** Four rows by two vectors at a time, which keeps eight totals and their factors in registers. */
function addProducts<T>(lines: usize, rows: usize, vectors: usize, width: usize, totals: usize): void {
  const line = width * sizeof<T>();
  for (let row: usize = 0; row < rows; row += 4) {
    for (let vector: usize = 0; vector < vectors; vector += 2) {
      let a0 = f64x2.splat(0);
      let a1 = a0;
      let a2 = a0;
      let a3 = a0;
      let b0 = a0;
      let b1 = a0;
      let b2 = a0;
      let b3 = a0;
      let x = lines + (rows + vector) * line;
      for (let w = lines + row * line, end = w + line; w < end; w += 16, x += 16) {
        const a = v128.load(x);
        const b = v128.load(x + line);
        const w0 = v128.load(w);
        a0 = v128.add<T>(a0, v128.mul<T>(w0, a));
        b0 = v128.add<T>(b0, v128.mul<T>(w0, b));
        const w1 = v128.load(w + line);
        a1 = v128.add<T>(a1, v128.mul<T>(w1, a));
        b1 = v128.add<T>(b1, v128.mul<T>(w1, b));
        const w2 = v128.load(w + 2 * line);
        a2 = v128.add<T>(a2, v128.mul<T>(w2, a));
        b2 = v128.add<T>(b2, v128.mul<T>(w2, b));
        const w3 = v128.load(w + 3 * line);
        a3 = v128.add<T>(a3, v128.mul<T>(w3, a));
        b3 = v128.add<T>(b3, v128.mul<T>(w3, b));
      }
      const first = totals + 8 * (vector * rows + row);
      const second = first + 8 * rows;
      addLanes<T>(first, a0);
      addLanes<T>(first + 8, a1);
      addLanes<T>(first + 16, a2);
      addLanes<T>(first + 24, a3);
      addLanes<T>(second, b0);
      addLanes<T>(second + 8, b1);
      addLanes<T>(second + 16, b2);
      addLanes<T>(second + 24, b3);
    }
  }
}

/** Replaces each number by its size, and tells whether f32 has the range for them all. */
function takeSizes(lines: usize, end: usize): bool {
  let outside = f64x2.splat(0);
  for (let at = lines; at < end; at += 16) {
    const size = f64x2.abs(v128.load(at));
    v128.store(at, size);
    const isInside = v128.and(f64x2.ge(size, f64x2.splat(SMALLEST)), f64x2.le(size, f64x2.splat(LARGEST)));
    outside = v128.or(outside, v128.andnot(size, isInside));
  }
  return !v128.any_true(outside);
}

function narrow(lines: usize, end: usize): void {
  for (let from = lines, to = lines; from < end; from += 16, to += 8) {
    v128.store64_lane(to, f32x4.demote_f64x2_zero(v128.load(from)), 0);
  }
}

function addMagnitudes<T>(lines: usize, rows: usize, vectors: usize, width: usize, kinds: i32, sizes: usize): void {
  addProducts<T>(lines, rows, vectors, width, sizes);
  if (kinds < 3) return;
  for (let at = lines, end = lines + (rows + vectors) * width * sizeof<T>(); at < end; at += 16) {
    v128.store(at, v128.mul<T>(v128.load(at), v128.load(at)));
  }
  addProducts<T>(lines, rows, vectors, width, sizes + 8 * rows * vectors);
}

/**
 * `lines` holds the rows and then the vectors, and is used up. The first `kinds` of the three totals are added to
 * `totals`, as [kind, vector, row]. Σ|t| and Σt² cannot cancel and only size a radius, so f32 will do, at twice the speed.
 */
export function addDotTotals(lines: usize, rows: usize, vectors: usize, width: usize, kinds: i32, totals: usize): void {
  addProducts<f64>(lines, rows, vectors, width, totals);
  if (kinds < 2) return;
  const end = lines + 8 * (rows + vectors) * width;
  const sizes = totals + 8 * rows * vectors;
  if (takeSizes(lines, end)) {
    narrow(lines, end);
    addMagnitudes<f32>(lines, rows, vectors, width, kinds, sizes);
  } else {
    addMagnitudes<f64>(lines, rows, vectors, width, kinds, sizes);
  }
}
