import { UsageError } from '@opdiff/harness/errors';
import { unknownName } from '@opdiff/harness/suggest';
import { COUNTERS } from './meter/meter.ts';

export interface Budget {
  readonly most: number;
  /** Fewer means that the work went past the meter. */
  readonly least?: number;
  /** What a device that cannot meet `most` gets instead, and why. */
  readonly allowance?: { readonly most: number; readonly reason: string };
}

/** Budgets that replace the usual ones, by counter. */
export type Overrides = Readonly<Record<string, number>>;

/** By contract. */
export type AllOverrides = Readonly<Record<string, Overrides>>;

/** The contracts in the order in which they run, each with the counters that can be given a budget: all that it meters. */
const BUDGETED = {
  prefill_readback: COUNTERS,
  steady_decode: [...COUNTERS, 'heap_bytes', 'tensor_bytes'],
  device_greedy: COUNTERS,
  prefill_steps: [],
  replay: COUNTERS,
  state: [],
  leaks: ['grown_bytes', 'leaked_bytes'],
};
export type ContractName = keyof typeof BUDGETED;
export const CONTRACT_NAMES = Object.keys(BUDGETED) as readonly ContractName[];

export function contractNamed(typed: string, where?: string): ContractName {
  const name = CONTRACT_NAMES.find((candidate) => candidate === typed);
  if (name === undefined) throw unknownName('contract', typed, CONTRACT_NAMES, where);
  return name;
}

/** Throws a `UsageError` for a budget that nothing would read. */
export function checkOverrides(overrides: AllOverrides): void {
  for (const [contract, budgets] of Object.entries(overrides)) {
    const valid: readonly string[] = BUDGETED[contractNamed(contract, 'in the budgets')];
    for (const [counter, most] of Object.entries(budgets)) {
      if (valid.length === 0) throw new UsageError(`${contract} compares values and counts nothing: it has no budget`);
      if (!valid.includes(counter)) throw unknownName('counter', counter, valid, `in the budgets of ${contract}`);
      if (!(Number.isFinite(most) && most >= 0)) throw new UsageError(`${contract}.${counter} must be 0 or more`);
    }
  }
}

/** A WebGL read takes whole texels, and only RGBA ones are promised. */
export function readbackBytes(bytes: number, kind: string | undefined): Budget {
  const reason = 'this WebGL reads four channels for each 4-byte texel';
  return { most: bytes, allowance: kind === 'webgl' ? { most: 4 * bytes, reason } : undefined };
}
