/** 8-bit activations: each block becomes whole steps of its largest size / 127, and keeps that step as an f16. */
import { FORMATS } from '../dtype.ts';
import { roundTo, ulp } from '../float.ts';
import type { Precision } from '../precision.ts';
import { flushRadius, type Rounder, roundingTo, U } from './units.ts';

const USUAL_BLOCKS = [32, 64, 128, 256];
export const STEPS = 127;
/** Dividing by the step, or multiplying by its reciprocal, moves a code of 127 by this much at most. */
const CODE_ERROR = STEPS * 12 * U;

/** The lengths that a kernel's blocks may have, in a row of this length. */
export function q8Blocks({ q8_block }: Precision, length: number): readonly number[] {
  return q8_block === undefined ? USUAL_BLOCKS : [q8_block === 'row' ? length : q8_block];
}

/** Each block's range and step. No block runs on into the next row. */
export function* q8BlocksOf(values: Float64Array, cols: number, length: number): Generator<[number, number, number]> {
  for (let row = 0; row < values.length; row += cols) {
    for (let start = row; start < row + cols; start += length) {
      const end = Math.min(start + length, row + cols);
      let largest = 0;
      for (let i = start; i < end; i++) largest = Math.max(largest, Math.abs(values[i]));
      yield [start, end, largest / STEPS];
    }
  }
}

function isF16PowerOfTwo(value: number): boolean {
  return value <= FORMATS.f16.largest && ulp('f16', value) === 2 * FORMATS.f16.roundoff * value;
}

/** Whether nothing is lost in making the block, nor in keeping its sum as an f16, as some kernels do. */
function survives(block: Float64Array, step: number): boolean {
  const sum = block.reduce((total, value) => total + value, 0);
  return isF16PowerOfTwo(step) && roundTo('f16', sum) === sum && block.every((value) => value % step === 0);
}

/**
 * The most that each element moves, apart from the relative error of the step. Rounding to nearest moves it to its
 * nearest code and no further, whether or not the step was rounded first: that code is one that the kernel could choose.
 * `rounding: 'any'` is about floats, and excuses no other code. Zeros stay zeros, and a block whose step is flushed is lost whole.
 */
export function q8Errors(values: Float64Array, rounder: Rounder): Float64Array {
  const { relative, floor, flushBelow } = roundingTo('f16', rounder);
  const errors = new Float64Array(values.length);
  for (const length of q8Blocks(rounder, values.length)) {
    for (const [start, end, step] of q8BlocksOf(values, values.length, length)) {
      const block = values.subarray(start, end);
      if (survives(block, step)) continue;
      const mayBeLost = flushRadius(step, flushBelow, relative * step) > 0;
      for (let i = 0; i < block.length; i++) {
        if (block[i] === 0) continue;
        const code = block[i] / step;
        const steps = Math.abs(code - Math.round(code)) + CODE_ERROR;
        const moved = steps * step + STEPS * floor;
        errors[start + i] = Math.max(errors[start + i], moved, mayBeLost ? Math.abs(block[i]) : 0);
      }
    }
  }
  return errors;
}
