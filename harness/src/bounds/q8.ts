/** 8-bit activations: each block becomes whole steps of its largest size / 127, and keeps that step as an f16. */
import { FORMATS } from '../dtype.ts';
import { roundTo, ulp } from '../float.ts';
import { flushRadius, type Rounder, roundingTo } from './units.ts';

const BLOCK = 32;
const STEPS = 127;

function largestSize(block: Float64Array): number {
  return block.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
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
 * The most that each element moves, apart from the relative error of the step. A kernel may use blocks of 32, or
 * blocks as long as those of its weights. Zeros stay zeros, and a block whose step is flushed is lost whole.
 */
export function q8Errors(values: Float64Array, weightBlock: number, rounder: Rounder): Float64Array {
  // The caller doubles these errors under `rounding: 'any'`.
  const { relative, floor, flushBelow } = roundingTo('f16', { ...rounder, rounding: 'nearest' });
  const errors = new Float64Array(values.length);
  for (const length of new Set([BLOCK, Math.max(BLOCK, weightBlock)])) {
    for (let start = 0; start < values.length; start += length) {
      const block = values.subarray(start, start + length);
      const step = largestSize(block) / STEPS;
      if (survives(block, step)) continue;
      const moved = step / 2 + STEPS * floor;
      const mayBeLost = flushRadius(step, flushBelow, relative * step) > 0;
      for (let i = 0; i < block.length; i++) {
        if (block[i] === 0) continue;
        errors[start + i] = Math.max(errors[start + i], moved, mayBeLost ? Math.abs(block[i]) : 0);
      }
    }
  }
  return errors;
}
