/** Makes thin cases by rule: some sizes are given, and the others shrink until the case is cheap. */
import { type Case, repairedCase, type SomeParams, sizesOf, sizesOn, switchedOn, workOf } from './case.ts';
import type { EdgeCase, OpSpec } from './op-spec.ts';
import type { Params } from './params.ts';

export type Row = EdgeCase<Params>;

/** Other axes shrink until a case is this small. One that stays too large is for the full level, or for nobody. */
const MAX_WORK = { wanted: 2 ** 15, default: 2 ** 22, full: 2 ** 28 };

/** An op whose sizes are fixed at a real model's gets room for a few rows. */
export function maxWorkOf({ leastWork = 0 }: OpSpec): typeof MAX_WORK {
  return {
    ...MAX_WORK,
    default: Math.max(MAX_WORK.default, 2 * leastWork),
    full: Math.max(MAX_WORK.full, 8 * leastWork),
  };
}

function thinned(spec: OpSpec, fixed: SomeParams, others: SomeParams): Case | undefined {
  const sizes = sizesOf(spec);
  const given = { ...others, ...fixed };
  for (const [name, { min = 1 }] of sizes) if (Number(given[name]) < min) given[name] = min;
  for (let lastSizes: SomeParams | undefined; ; ) {
    // A default may follow the size that was halved, and then undo the repair.
    const testCase = repairedCase(spec, given) ?? (lastSizes && repairedCase(spec, { ...lastSizes, ...given }));
    if (testCase === undefined || workOf(testCase) <= MAX_WORK.wanted) return testCase;
    const sizeOf = (name: string): number => Number(given[name] ?? testCase.params[name]);
    const [largest] = sizesOn(spec, testCase.params)
      .filter(([name, { min = 1 }]) => !(name in fixed) && sizeOf(name) > Math.max(min, 2))
      .sort(([a], [b]) => sizeOf(b) - sizeOf(a));
    if (largest === undefined) return testCase;
    const [name, { min = 1 }] = largest;
    lastSizes = Object.fromEntries(sizes.map(([each]) => [each, testCase.params[each]]));
    given[name] = Math.max(min, Math.ceil(sizeOf(name) / 2));
  }
}

/** No row if the sizes are impossible. `wanted` holds, as far as the spec's `repair` lets it, and `others` give way. */
export function thinRow(spec: OpSpec, why: string, wanted: SomeParams, others: SomeParams = {}): Row[] {
  const fixed = switchedOn(spec, wanted);
  const testCase = thinned(spec, fixed, others);
  if (testCase === undefined || workOf(testCase) > maxWorkOf(spec).full) return [];
  const sizes = sizesOn(spec, testCase.params).map(([name]) => [name, testCase.params[name]]);
  const level = workOf(testCase) > maxWorkOf(spec).default ? { level: 'full' } : {};
  return [{ ...others, ...fixed, ...Object.fromEntries(sizes), ...level, why, derived: true }];
}
