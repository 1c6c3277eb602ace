/** Faults of a few percent, or of one term. They hide best in a narrow kernel, and no diagnosis has a name for them. */

import { completeParams, operandsOf } from '../case.ts';
import type { KnownFault } from '../diagnose/fault-context.ts';
import { changedOutputs, signaturesOf, withTermCounts } from '../diagnose/formula-changes.ts';
import { type DerivedSpec, isDerived } from '../formula/derive.ts';
import { type Formula, lastOf, type Step } from '../formula/step.ts';
import { reductionsOf } from '../formula/sweeps.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';

const FACTORS = { high: 1.02, low: 0.98 };
const SCALES = ['scale', 'gain', 'softcap'];
const TERMS = [
  { place: 37, times: 0 },
  { place: 383, times: 0 },
  { place: 383, times: 2 },
  { place: 3001, times: 0 },
];

function slip(name: string, faultClass: KnownFault['class'], outputs: KnownFault['outputs']): KnownFault {
  return { name, class: faultClass, looksLike: name, outputs };
}

function percentSlips(spec: OpSpec): KnownFault[] {
  const written = operandsOf(spec, completeParams(spec, {})).filter(
    ({ access, dtype }) => access === 'write' && dtype !== 'i32',
  );
  return Object.entries(FACTORS).flatMap(([way, factor]) => [
    ...[spec.finalOutput ?? written[0]?.name ?? []].flat().map((name) =>
      slip(`${name}-2%-${way}`, 'formula', ({ reference }) =>
        mapRecord(reference(), ({ value }, output) => ({
          value: output === name ? value.map((each) => each * factor) : value,
        })),
      ),
    ),
    // A block computes its own q and k, whose roundings move a score by as much.
    ...SCALES.filter((name) => spec.params[name]?.kind === 'real' && !spec.finalOutput).map((name) =>
      slip(`${name}-2%-${way}`, 'param ignored', ({ params, reference }) =>
        reference({ params: { [name]: Number(params[name]) * factor } }),
      ),
    ),
  ]);
}

/** The sums of a formula, grouped by what they compute: a tiled formula has each sum many times. */
function sumsOf(formula: Formula): Step[][] {
  const signatures = signaturesOf(formula);
  const sums = reductionsOf(formula).filter(({ kind }) => kind !== 'amax' && kind !== 'logsumexp');
  const kinds = [...new Set(sums.map((step) => signatures.get(step)))];
  return kinds.map((signature) => sums.filter((step) => signatures.get(step) === signature));
}

function termSlips(spec: DerivedSpec): KnownFault[] {
  return sumsOf(spec.formulaAt(completeParams(spec, {}))).flatMap(([{ kind }], index) =>
    TERMS.map(({ place, times }) => {
      const name = `${kind}-${index + 1}-${times === 0 ? 'loses' : 'doubles'}-term-${place}`;
      return slip(name, 'tails', ({ inputs, params, arithmetic }) => {
        const call = spec.callOn(inputs, params);
        const hit = new Set(sumsOf(call.formula)[index]?.filter(({ args }) => lastOf(args[0]) > place));
        return changedOutputs(call, arithmetic, (step, original) =>
          hit.has(original) ? withTermCounts(step, (term) => (term === place ? times : 1)) : undefined,
        );
      });
    }),
  );
}

export function slipsOf(spec: OpSpec): KnownFault[] {
  return [...percentSlips(spec), ...(isDerived(spec) ? termSlips(spec) : [])];
}
