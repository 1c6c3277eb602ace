/** Simulated devices for the ops that call functions. Each says what it declares, and rounds accordingly. */
import { FORMATS } from '../dtype.ts';
import { roundTo, ulp } from '../float.ts';
import type { Precision } from '../precision.ts';
import {
  CORRECTLY_ROUNDED,
  type Functions,
  f32,
  flushed,
  inLanes,
  inOrder,
  loose,
  pairwise,
  type Round,
  reversed,
  type Summation,
  truncated,
} from './arithmetic.ts';

export interface Machine extends Functions {
  /** Completes the name of a variant. */
  readonly name: string;
  readonly precision?: Partial<Precision>;
  /** Rounds an ordinary step. */
  readonly round: Round;
  /** Rounds an operand as it is loaded. */
  readonly load: Round;
  /** Rounds a step of a sum. */
  readonly accumulate: Round;
  readonly summation: Summation;
}

const unchanged: Round = (value) => value;
const toF16: Round = (value) => roundTo('f16', value);
/** For sums. One that overflows to infinity is a fault, whatever the kernel declares. */
const toFiniteF16: Round = (value) => toF16(Math.min(Math.max(value, -FORMATS.f16.largest), FORMATS.f16.largest));
const toBf16: Round = (value) => roundTo('bf16', value);

/** Keeps the first bits of the significand, as a tensor core does. */
function keepingBits(bits: number): Round {
  return (value) => {
    if (value === 0 || !Number.isFinite(value)) return value;
    const step = ulp('f32', value) * 2 ** (24 - bits);
    return Math.trunc(value / step) * step;
  };
}

const plain: Machine = {
  ...CORRECTLY_ROUNDED,
  name: 'f32',
  round: f32,
  load: f32,
  accumulate: f32,
  summation: inOrder,
};
const flushing = { round: flushed, load: flushed, accumulate: flushed };

export const MACHINES = {
  plain,
  float64: {
    name: 'f64',
    round: unchanged,
    load: unchanged,
    accumulate: unchanged,
    summation: inOrder,
    drift: 0,
    exp: Math.exp,
    divide: (a, b) => a / b,
    inverseSqrt: (x) => 1 / Math.sqrt(x),
  },
  looseHigh: { ...loose(1), ...flushing, name: 'loose-high', summation: inLanes(32) },
  looseLow: { ...loose(-1), ...flushing, name: 'loose-low', summation: reversed },
  f16: { ...plain, name: 'f16-operands', precision: { operands: 'f16' }, load: toF16, summation: pairwise },
  bf16: { ...plain, name: 'bf16-operands', precision: { operands: 'bf16' }, load: toBf16, summation: inLanes(4) },
  tensorCore: {
    ...plain,
    name: 'tf32-truncated',
    precision: { operands: 'tf32', rounding: 'any' },
    load: keepingBits(11),
    accumulate: truncated,
  },
  allF16: {
    ...plain,
    name: 'f16-sums',
    precision: { operands: 'f16', accumulate: 'f16' },
    load: toF16,
    accumulate: toFiniteF16,
  },
  truncatedBf16: {
    ...loose(-1),
    name: 'bf16-truncated',
    precision: { operands: 'bf16', rounding: 'any' },
    round: f32,
    load: keepingBits(8),
    accumulate: truncated,
    summation: inLanes(8),
  },
  allBf16: {
    ...plain,
    name: 'bf16-sums',
    precision: { operands: 'bf16', accumulate: 'bf16' },
    load: toBf16,
    accumulate: toBf16,
    summation: inLanes(32),
  },
} satisfies Record<string, Machine>;

export function total(machine: Machine, terms: ArrayLike<number>): number {
  return machine.summation(terms, machine.accumulate);
}

/** The name and the declaration of a variant that runs `method` on `machine`. */
export function on(method: string, machine: Machine): { name: string; precision?: Partial<Precision> } {
  return { name: `${method}-${machine.name}`, precision: machine.precision };
}
