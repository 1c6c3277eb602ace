/** Faults of a few percent, or of one term. They hide best in a narrow kernel, and no diagnosis has a name for them. */

import { completeParams, operandsOf } from '../case.ts';
import type { KnownFault } from '../diagnose/fault-context.ts';
import { signaturesOf } from '../diagnose/formula-faults.ts';
import { type DerivedSpec, isDerived } from '../formula/derive.ts';
import { expectationsOf } from '../formula/expect.ts';
import { reductionsOf } from '../formula/probes.ts';
import { type Formula, lastOf, rewritten, type Step } from '../formula/step.ts';
import { FormulaTensor, tabulate } from '../formula/tensor.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';

const FACTORS = { high: 1.02, low: 0.98 };
const SCALES = ['scale', 'gain'];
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
  const result = written[0]?.name;
  return Object.entries(FACTORS).flatMap(([way, factor]) => [
    ...(result === undefined ? [] : [result]).map((name) =>
      slip(`${name}-2%-${way}`, 'formula', ({ reference }) =>
        mapRecord(reference(), ({ value }, output) => ({
          value: output === name ? value.map((each) => each * factor) : value,
        })),
      ),
    ),
    ...SCALES.filter((name) => spec.params[name]?.kind === 'real').map((name) =>
      slip(`${name}-2%-${way}`, 'param ignored', ({ params, reference }) =>
        reference({ params: { [name]: Number(params[name]) * factor } }),
      ),
    ),
  ]);
}

/** A softmax counts the term so often in its total alone. */
function withTerm(step: Step, place: number, times: number): Step {
  const weights = tabulate([lastOf(step.args[0])], (term) => (term === place ? times : 1));
  const own = new FormulaTensor(step);
  if (step.kind === 'softmax') return own.div(own.mul(weights).sum(-1, true)).step;
  const side = step.kind === 'matmul' && (step.args[0].shape.at(-2) ?? 1) > (step.args[1].shape.at(-2) ?? 1) ? 1 : 0;
  return { ...step, args: step.args.with(side, new FormulaTensor(step.args[side]).mul(weights).step) };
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
        if (hit.size === 0) return undefined;
        const formula = rewritten(call.formula, (step, original) =>
          hit.has(original) ? withTerm(step, place, times) : undefined,
        );
        return expectationsOf({ ...call, formula }, arithmetic, true);
      });
    }),
  );
}

/** None for a fused block, whose 16-bit stages may honestly be further off than that. */
export function slipsOf(spec: OpSpec): KnownFault[] {
  if (spec.finalOutput !== undefined) return [];
  return [...percentSlips(spec), ...(isDerived(spec) ? termSlips(spec) : [])];
}
