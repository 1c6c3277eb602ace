import type { FloatType } from './dtype.ts';

export const OPERAND_PRECISIONS = ['f32', 'tf32', 'f16', 'bf16', 'q8'] as const;
export const ROUNDINGS = ['nearest', 'any'] as const;

/** What a kernel says of its own arithmetic. */
export interface Precision {
  /** What it rounds operands to inside. */
  readonly operands: (typeof OPERAND_PRECISIONS)[number];
  /** What it sums in. */
  readonly accumulate: FloatType;
  /** `any` allows truncation, as in tensor cores. */
  readonly rounding: (typeof ROUNDINGS)[number];
}

export const FULL_PRECISION: Precision = { operands: 'f32', accumulate: 'f32', rounding: 'nearest' };

export function isFullPrecision({ operands, accumulate, rounding }: Precision): boolean {
  return operands === 'f32' && accumulate === 'f32' && rounding === 'nearest';
}

/** 8-bit blocks keep their step in f16. */
export function usesF16({ operands, accumulate }: Precision): boolean {
  return operands === 'f16' || operands === 'q8' || accumulate === 'f16';
}

/** All that a bound may depend on besides the inputs. */
export interface Arithmetic extends Precision {
  /** `sin` and `cos` are only as good as WGSL promises. */
  readonly looseTrig: boolean;
  /** As in WGSL, what is held in f16 may go to either neighbour, or to zero if it is subnormal. */
  readonly looseF16: boolean;
  /** The inputs are independent draws, so rounding errors cancel like √n. */
  readonly independent: boolean;
  /** Nobody will read the radii, so the costly ones may be left at zero. */
  readonly valuesOnly: boolean;
}

export const F32_ARITHMETIC: Arithmetic = {
  ...FULL_PRECISION,
  looseTrig: false,
  looseF16: false,
  independent: false,
  valuesOnly: false,
};

export const VALUES_ONLY: Arithmetic = { ...F32_ARITHMETIC, valuesOnly: true };
