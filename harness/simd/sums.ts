// What the bounds need to know of a sum, for two sums at once: one in each lane. See ../src/bounds/sum-totals.ts.

/** 2³² over the golden ratio: its multiples spread neighbouring numbers evenly. */
const GOLDEN_HASH: u32 = 0x9e3779b9;
const ZERO_IN_F32: f64 = 6.842277657836021e-49;
/** The bytes of the totals of two columns: eight of their sums, and six of their weighted means. */
const RECORD: usize = 14 * 16;

/** How much is worked out beside the cap's totals: `DETAILS` in sum-totals.ts has the same numbers. */
const NONE = -1;
const SWING = 1;
const BINS = 2;
const SIGNS = 3;

/** V8 builds a constant vector anew at each use, so the loops take these from variables, which `prepare` sets. */
let allButSigns = f64x2.splat(0);
let zerosInF32 = f64x2.splat(0);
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
  allButSigns = i64x2.splat(i64.MAX_VALUE);
  zerosInF32 = f64x2.splat(ZERO_IN_F32);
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
  const stride: usize = 16 * lanes;
  let widest = f64x2.splat(0);
  for (let first = terms; first < min(terms + stride, end); first += 16) {
    let sum = f64x2.splat(0);
    let highest = sum;
    let lowest = sum;
    let at = first;
    // Two terms at a time halve the chains of maxima and minima, which set the pace.
    for (; at + stride < end; at += 2 * stride) {
      const between = f64x2.add(sum, v128.load(at));
      sum = f64x2.add(between, v128.load(at + stride));
      highest = f64x2.pmax(highest, f64x2.pmax(between, sum));
      lowest = f64x2.pmin(lowest, f64x2.pmin(between, sum));
    }
    if (at < end) sum = f64x2.add(sum, v128.load(at));
    highest = f64x2.pmax(highest, sum);
    lowest = f64x2.pmin(lowest, sum);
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

/** Σ min(|t|, limit) */
function cappedTotal(limit: v128): v128 {
  let total = f64x2.splat(0);
  for (let at = terms, end = termsEnd; at < end; at += 16) {
    total = f64x2.add(total, f64x2.pmin(f64x2.abs(v128.load(at)), limit));
  }
  return total;
}

/** The larger of the positive and the negative total. */
function reachOf(sum: v128, size: v128): v128 {
  return f64x2.pmin(size, f64x2.mul(f64x2.add(size, f64x2.abs(sum)), f64x2.splat(0.5)));
}

/** Writes eight totals, in the order of `SumTotals`. `counts` are integers. */
function finishSums(out: usize, lanes: usize, sum: v128, size: v128, squares: v128, capped: v128, counts: v128): void {
  const nonzeros = f64x2.convert_low_i32x4_u(v128.shuffle<i32>(counts, counts, 0, 2, 0, 2));
  const swing =
    detail === SWING || detail === BINS
      ? f64x2.pmax(widestSwing(1), f64x2.pmax(widestSwing(4), widestSwing(32)))
      : f64x2.abs(sum);
  v128.store(out, size);
  v128.store(out, squares, 16);
  v128.store(out, reachOf(sum, size), 32);
  v128.store(out, capped, 48);
  v128.store(out, flushBelow > 0 ? cappedTotal(f64x2.splat(flushBelow)) : f64x2.splat(0), 64);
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

export function totalSums(out: usize): void {
  let sum = f64x2.splat(0);
  let size = sum;
  let squares = sum;
  let counts = sum;
  for (let at = terms, end = termsEnd; at < end; at += 16) {
    const term = v128.load(at);
    sum = f64x2.add(sum, term);
    size = f64x2.add(size, f64x2.abs(term));
    squares = f64x2.add(squares, f64x2.mul(term, term));
    counts = i64x2.sub(counts, f64x2.gt(f64x2.abs(term), zerosInF32));
  }
  finishSums(out, 1, sum, size, squares, cappedTotal(f64x2.mul(reachOf(sum, size), f64x2.splat(roundoff))), counts);
}

function flushedTotal(column: usize, keys: usize, end: usize): v128 {
  let flushed = f64x2.splat(0);
  for (let key = keys; key < end; key += 32) {
    const size = f64x2.abs(v128.load(column + load<u32>(key, 24)));
    const isLost = f64x2.lt(size, v128.load64_splat(key, 16));
    if (!v128.any_true(isLost)) continue;
    const weight = f64x2.splat(min(load<f64>(key) + load<f64>(key, 8), 1));
    flushed = f64x2.add(flushed, f64x2.mul(v128.and(size, isLost), weight));
  }
  return flushed;
}

/**
 * `columns` is [pair of columns, key, 2]. Each entry of `keys` has four numbers: its weight, that weight's radius, the
 * size below which its value may be flushed, and its offset. Writes a record for each pair, in the order of `MeanTotals`.
 */
export function totalMeans(columns: usize, pairs: usize, height: usize, keys: usize, out: usize, mayFlush: bool): void {
  const end = termsEnd;
  const unsigned = allButSigns;
  const tiny = zerosInF32;
  for (let pair: usize = 0; pair < pairs; pair++, out += RECORD, columns += 16 * height) {
    let mean = f64x2.splat(0);
    let size = mean;
    let squares = mean;
    let counts = mean;
    let valueSizes = mean;
    for (let at = terms, key = keys; at < end; at += 16, key += 32) {
      const value = v128.load(columns + load<u32>(key, 24));
      const term = f64x2.mul(v128.load64_splat(key), value);
      const termSize = v128.and(term, unsigned);
      v128.store(at, term);
      mean = f64x2.add(mean, term);
      size = f64x2.add(size, termSize);
      squares = f64x2.add(squares, f64x2.mul(term, term));
      counts = i64x2.sub(counts, f64x2.gt(termSize, tiny));
      valueSizes = f64x2.add(valueSizes, v128.and(value, unsigned));
    }
    v128.store(out, mean, 128);
    if (detail === NONE) continue;
    const step = f64x2.mul(reachOf(mean, size), f64x2.splat(roundoff));
    let capped = f64x2.splat(0);
    let moved = capped;
    let movedSquares = capped;
    let furthest = capped;
    for (let at = terms, key = keys; at < end; at += 16, key += 32) {
      const distance = v128.and(f64x2.sub(v128.load(columns + load<u32>(key, 24)), mean), unsigned);
      const move = f64x2.mul(v128.load64_splat(key, 8), distance);
      moved = f64x2.add(moved, move);
      movedSquares = f64x2.add(movedSquares, f64x2.mul(move, move));
      furthest = f64x2.pmax(furthest, distance);
      capped = f64x2.add(capped, f64x2.pmin(v128.and(v128.load(at), unsigned), step));
    }
    v128.store(out, moved, 144);
    v128.store(out, movedSquares, 160);
    v128.store(out, furthest, 176);
    v128.store(out, valueSizes, 192);
    v128.store(out, mayFlush ? flushedTotal(columns, keys, keys + 2 * (end - terms)) : f64x2.splat(0), 208);
    finishSums(out, 2, mean, size, squares, capped, counts);
  }
}
