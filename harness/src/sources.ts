import { elementCount } from './dtype.ts';
import type { Stream } from './random.ts';
import { type Tensor, writeValues } from './tensor.ts';

/** Fills one input from its own stream. It may use exact arithmetic only: no `Math.exp`, `sin` or `pow`. */
export interface Source {
  (target: Tensor, stream: Stream): void;
  /** It never writes `UNUSED`, so a large tensor need not be searched for that. */
  readonly usesAll?: boolean;
}

/** Marks an element that must not matter. The harness puts the case's poison there. */
export const UNUSED = Number.NaN;

const CHUNK = 4096;

/** Fills a tensor a chunk at a time, so that a large one needs no float64 copy. */
export function chunks(fill: (chunk: Float64Array, start: number, stream: Stream) => void): Source {
  return (target, stream) => {
    const count = elementCount(target.shape);
    const chunk = new Float64Array(Math.min(CHUNK, count));
    for (let start = 0; start < count; start += CHUNK) {
      const part = chunk.subarray(0, Math.min(CHUNK, count - start));
      fill(part, start, stream);
      writeValues(target, start, part);
    }
  };
}

/** Each element from its flat index. */
export function elements(valueAt: (index: number, stream: Stream) => number): Source {
  return chunks((chunk, start, stream) => {
    for (let i = 0; i < chunk.length; i++) chunk[i] = valueAt(start + i, stream);
  });
}

/** Written as its own loop because large matrices use it. */
export function uniform(low: number, high: number): Source {
  return chunks((chunk, start, stream) => {
    for (let i = 0; i < chunk.length; i++) chunk[i] = stream.uniform(start + i, low, high);
  });
}

export function integers(low: number, high: number): Source {
  return elements((index, stream) => stream.integer(index, low, high));
}

export function constant(value: number): Source {
  return elements(() => value);
}

export function oneOf(options: readonly number[]): Source {
  return elements((index, stream) => stream.pick(index, options));
}

/**
 * Whether a row of a probe has a live term at this place. Each row has `terms` of them at most, evenly spaced. Row 0 has
 * the last place, and length / terms rows cover every place.
 */
export function isSwept(place: number, length: number, row: number, terms: number): boolean {
  const period = Math.ceil(length / terms);
  return (length - 1 - place) % period === row % period;
}

/** Whether an index has an odd number of bits set. An index that loses its top bit always gets the other answer. */
export function isOddlyPlaced(index: number): boolean {
  let folded = index;
  for (let shift = 16; shift > 0; shift >>= 1) folded ^= folded >>> shift;
  return (folded & 1) === 1;
}

/** Uniform in ±1, with about one element in 32 scaled by `size`. */
export function outliers(size: number): Source {
  return elements((index, stream) => {
    const value = stream.uniform(2 * index, -1, 1);
    return stream.integer(2 * index + 1, 1, 32) === 1 ? value * size : value;
  });
}

/** Either sign, with sizes spread evenly over the powers of two from 2^low to 2^high. */
export function wideRange(low: number, high: number): Source {
  return elements((index, stream) => {
    const sign = stream.bits(3 * index) < 0 ? -1 : 1;
    return sign * stream.uniform(3 * index + 1, 1, 2) * 2 ** stream.integer(3 * index + 2, low, high - 1);
  });
}
