// What the bounds need to know of a sum, for two sums at once: one in each lane. See ../src/bounds/sum-totals.ts.

/** 2³² over the golden ratio: its multiples spread neighbouring numbers evenly. */
const GOLDEN_HASH: u32 = 0x9e3779b9;
const ZERO_IN_F32: f64 = 6.842277657836021e-49;
/** The bytes of the totals of two columns: eight of their sums, and six of their weighted means. */
const RECORD: usize = 14 * 16;

/** How much is worked out beside the cap's totals: `DETAILS` in sum-totals.ts has the same numbers. */
const SWING = 1;
const BINS = 2;
const SIGNS = 3;

let roundoff: f64 = 0;
let flushBelow: f64 = 0;
let detail: i32 = 0;
let terms: usize = 0;
let termsEnd: usize = 0;
/** An open hash table of bins. A slot holds a bin's number, and `binsBase` plus its occupants; less means free. */
let bins: usize = 0;
let binBits: u32 = 0;
let binsBase: u32 = 0;

/** The bins lie after the terms. */
export function prepare(at: usize, count: usize, bits: u32, newDetail: i32, newRoundoff: f64, newFlush: f64): void {
  terms = at;
  termsEnd = at + 16 * count;
  bins = termsEnd;
  binBits = bits;
  binsBase = 0;
  detail = newDetail;
  roundoff = newRoundoff;
  flushBelow = newFlush;
  if (detail === BINS) memory.fill(bins, 0, 8 << bits);
}

/** The widest range of the running sum of any lane, where `lanes` of them share out the terms in turn. */
function widestSwing(lanes: usize): v128 {
  const end = termsEnd;
  let widest = f64x2.splat(0);
  for (let first = terms; first < min(terms + 16 * lanes, end); first += 16) {
    let sum = f64x2.splat(0);
    let highest = sum;
    let lowest = sum;
    for (let at = first; at < end; at += 16 * lanes) {
      sum = f64x2.add(sum, v128.load(at));
      highest = f64x2.pmax(highest, sum);
      lowest = f64x2.pmin(lowest, sum);
    }
    widest = f64x2.pmax(widest, f64x2.sub(highest, lowest));
  }
  return widest;
}

/** The sum over the bins of their occupants squared, for the sum whose terms start at `first`. */
function correlatedCount(first: usize, binWidth: f64): f64 {
  const table = bins;
  const base = binsBase;
  const shift = 32 - binBits;
  const lastSlot: u32 = (1 << binBits) - 1;
  const perBin = 1 / binWidth;
  let total: u64 = 0;
  for (let at = first, end = termsEnd; at < end; at += 16) {
    const term = load<f64>(at);
    if (term === 0) continue;
    // No term is 2²³ bins from zero, and adding 1.5·2⁵² leaves a whole number in the low bits.
    const bin = u32(reinterpret<u64>(floor(term * perBin) + 6755399441055744));
    let slot = (bin * GOLDEN_HASH) >>> shift;
    while (load<u32>(table + 8 * slot, 4) > base && load<u32>(table + 8 * slot) !== bin) slot = (slot + 1) & lastSlot;
    const occupants = max(load<u32>(table + 8 * slot, 4), base) - base;
    store<u32>(table + 8 * slot, bin);
    store<u32>(table + 8 * slot, base + occupants + 1, 4);
    // One more occupant takes k² to (k + 1)².
    total += 2 * occupants + 1;
  }
  binsBase += u32(termsEnd - terms) / 16;
  return f64(total);
}

/** Writes eight totals, in the order of `SumTotals`. */
export function totalSums(out: usize, lanes: usize): void {
  const end = termsEnd;
  const zero = f64x2.splat(0);
  let positive = zero;
  let negative = zero;
  let squares = zero;
  for (let at = terms; at < end; at += 16) {
    const term = v128.load(at);
    positive = f64x2.add(positive, f64x2.pmax(term, zero));
    negative = f64x2.sub(negative, f64x2.pmin(term, zero));
    squares = f64x2.add(squares, f64x2.mul(term, term));
  }
  const reach = f64x2.max(positive, negative);
  const step = f64x2.mul(reach, f64x2.splat(roundoff));
  const flush = f64x2.splat(flushBelow);
  let capped = zero;
  let flushable = zero;
  let nonzeros = zero;
  for (let at = terms; at < end; at += 16) {
    const size = f64x2.abs(v128.load(at));
    capped = f64x2.add(capped, f64x2.pmin(size, step));
    flushable = f64x2.add(flushable, f64x2.pmin(size, flush));
    nonzeros = f64x2.add(nonzeros, v128.and(f64x2.gt(size, f64x2.splat(ZERO_IN_F32)), f64x2.splat(1)));
  }
  const swing =
    detail === SWING || detail === BINS
      ? f64x2.pmax(widestSwing(1), f64x2.pmax(widestSwing(4), widestSwing(32)))
      : f64x2.abs(f64x2.sub(positive, negative));
  v128.store(out, f64x2.add(positive, negative));
  v128.store(out, squares, 16);
  v128.store(out, reach, 32);
  v128.store(out, capped, 48);
  v128.store(out, flushable, 64);
  v128.store(out, nonzeros, 80);
  v128.store(out, f64x2.add(f64x2.sqrt(squares), swing), 96);
  v128.store(out, detail === SIGNS ? nonzeros : f64x2.splat(Infinity), 112);
  for (let lane: usize = 0; detail === BINS && lane < 8 * lanes; lane += 8) {
    const likelyStep = roundoff * load<f64>(out + lane, 96);
    // Where even distinct terms would not bring the radius below the cap, there is no need to count.
    const mayGain = 3 * sqrt(load<f64>(out + lane, 80)) * likelyStep < 2 * load<f64>(out + lane, 48);
    if (mayGain && likelyStep > 1e-300) store<f64>(out + lane, correlatedCount(terms + lane, 2 * likelyStep), 112);
  }
}

/**
 * `columns` is [pair of columns, key, 2]. Each entry of `keys` has four numbers: its weight, that weight's radius, the
 * size below which its value may be flushed, and its place. Writes a record for each pair, in the order of `MeanTotals`.
 */
export function totalMeans(
  columns: usize,
  pairs: usize,
  height: usize,
  keys: usize,
  out: usize,
  withBound: bool,
): void {
  const end = termsEnd;
  const zero = f64x2.splat(0);
  for (let pair: usize = 0; pair < pairs; pair++, out += RECORD, columns += 16 * height) {
    let mean = zero;
    for (let at = terms, key = keys; at < end; at += 16, key += 32) {
      const term = f64x2.mul(v128.load64_splat(key), v128.load(columns + 16 * load<u32>(key, 24)));
      v128.store(at, term);
      mean = f64x2.add(mean, term);
    }
    v128.store(out, mean, 128);
    if (!withBound) continue;
    let moved = zero;
    let movedSquares = zero;
    let furthest = zero;
    let valueSizes = zero;
    let flushed = zero;
    for (let at = terms, key = keys; at < end; at += 16, key += 32) {
      const value = v128.load(columns + 16 * load<u32>(key, 24));
      const distance = f64x2.abs(f64x2.sub(value, mean));
      const move = f64x2.mul(v128.load64_splat(key, 8), distance);
      moved = f64x2.add(moved, move);
      movedSquares = f64x2.add(movedSquares, f64x2.mul(move, move));
      furthest = f64x2.pmax(furthest, distance);
      valueSizes = f64x2.add(valueSizes, f64x2.abs(value));
      if (load<u64>(key, 16) === 0) continue;
      const lost = v128.and(f64x2.abs(value), f64x2.lt(f64x2.abs(value), v128.load64_splat(key, 16)));
      flushed = f64x2.add(flushed, f64x2.mul(lost, f64x2.splat(min(load<f64>(key) + load<f64>(key, 8), 1))));
    }
    v128.store(out, moved, 144);
    v128.store(out, movedSquares, 160);
    v128.store(out, furthest, 176);
    v128.store(out, valueSizes, 192);
    v128.store(out, flushed, 208);
    totalSums(out, 2);
  }
}
