import { isDerived } from '../formula/derive.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { commonFaults } from './common-faults.ts';
import type { KnownFault } from './fault-context.ts';
import { formulaFaults } from './formula-faults.ts';

const specific = new WeakMap<OpSpec, readonly KnownFault[]>();

/** The op's own faults, and those that follow from its formula. */
export function specificFaults(spec: OpSpec): readonly KnownFault[] {
  if (!isDerived(spec) || !spec.derives.includes('faults')) return spec.faults;
  return cached(specific, spec, () => [
    ...spec.faults,
    ...formulaFaults(spec, [...spec.faults, ...commonFaults(spec)]),
  ]);
}

/** The specific faults come first: they say more, so they win a tie. One of the same name replaces a common one. */
export function knownFaults(spec: OpSpec): KnownFault[] {
  const own = specificFaults(spec);
  return [...own, ...commonFaults(spec).filter((common) => !own.some(({ name }) => name === common.name))];
}
