/** Turns values into q8_0 and q4_0 blocks, for drawn inputs and simulated kernels. No verdict rests on it. */
import { FORMATS, type HostType } from '../dtype.ts';
import { roundTo } from '../float.ts';
import { writeField, writeHalf } from './fields.ts';
import { RUN } from './layouts.ts';

/** The codes of each type, and the one that ggml gives a block's largest element. */
export const CODE_RANGES = {
  q8_0: { least: -128, most: 127, top: 127 },
  q4_0: { least: -8, most: 7, top: -8 },
} as const;

export type EncodableType = keyof typeof CODE_RANGES;

export function isEncodable(dtype: HostType): dtype is EncodableType {
  return dtype in CODE_RANGES;
}

/** An f16 scale under which each value is a whole code, if there is one. ggml's own is tried first. */
function exactScale(dtype: EncodableType, block: Float64Array, peak: number): number | undefined {
  const { least, most, top } = CODE_RANGES[dtype];
  const holdsAll = (scale: number): boolean =>
    roundTo('f16', scale) === scale &&
    block.every((value) => value % scale === 0 && value / scale >= least && value / scale <= most);
  // An f16 times a code has 18 significant bits at most, which rules out nearly all drawn values at once.
  if (Math.fround(peak * 63) !== peak * 63) return undefined;
  for (let code = Math.abs(top); code > 0; code--) {
    const scale = top > 0 ? Math.abs(peak) / code : peak / -code;
    if (holdsAll(scale)) return scale;
  }
  return holdsAll(peak / least) ? peak / least : undefined;
}

function scaleOf(dtype: EncodableType, block: Float64Array): number {
  if (block.some(Number.isNaN)) return Number.NaN;
  const { top } = CODE_RANGES[dtype];
  const peak = block.reduce((best, value) => (Math.abs(value) > Math.abs(best) ? value : best), 0);
  return peak === 0 ? 0 : (exactScale(dtype, block, peak) ?? (top > 0 ? Math.abs(peak) : peak) / top);
}

/**
 * Writes whole blocks from byte `start` on. Values that a block can hold are kept exactly, and others are quantized
 * by their largest. A NaN makes the whole block NaN.
 */
export function encodeBlocks(dtype: EncodableType, values: ArrayLike<number>, bytes: Uint8Array, start: number): void {
  const { elements, bytes: blockBytes, scale: scaleAt, runs, zeroPoint } = FORMATS[dtype];
  const { least, most } = CODE_RANGES[dtype];
  if (!Number.isInteger(start) || values.length % elements !== 0)
    throw new Error(`${dtype} is written in whole blocks`);
  const block = new Float64Array(elements);
  for (let first = 0, at = start; first < values.length; first += elements, at += blockBytes) {
    for (let i = 0; i < elements; i++) block[i] = values[first + i];
    const scale = scaleOf(dtype, block);
    writeHalf(bytes, at + scaleAt, scale);
    for (let i = 0; i < elements; i++) {
      const code = Math.min(Math.max(Math.round(block[i] / scale) || 0, least), most);
      writeField(bytes, at + (i % RUN), runs[Math.floor(i / RUN)], code + zeroPoint);
    }
  }
}
