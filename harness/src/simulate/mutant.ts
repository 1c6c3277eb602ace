import type { Accepts } from '../device.ts';
import { RACE } from '../diagnose/explain.ts';
import { faultContextOf, type KnownFault } from '../diagnose/fault-context.ts';
import { knownFaults, specificFaults } from '../diagnose/known-faults.ts';
import { roundUp } from '../dtype.ts';
import type { FaultClass, HonestVariant, Tensors } from '../fault.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import { VALUES_ONLY } from '../precision.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { spanOf } from '../view.ts';
import type { Simulation, Values } from './device.ts';

export type SomeVariant = HonestVariant<Params, Tensors, Values>;

/** A faulty kernel, with the name that its diagnosis should carry. */
export interface Mutant extends Simulation {
  readonly class: FaultClass;
  /** It comes from the op's own spec, not from the faults that all ops share. */
  readonly specific: boolean;
}

const TILE_BYTES = 256;

export function rightValues(drawn: DrawnCase): Record<string, Float64Array> {
  return mapRecord(drawn.expected(VALUES_ONLY), ({ value }) => value.slice());
}

/** A case runs twice on the same bytes, so the second run can reuse the first's values. */
function computedOnce(compute: Simulation['compute']): Simulation['compute'] {
  let last: { id: string; previous: Params | undefined; values: Values } | undefined;
  return (drawn, history) => {
    if (last?.id !== drawn.id || last.previous !== history.previous) {
      last = { id: drawn.id, previous: history.previous, values: compute(drawn, history) };
    }
    return last.values;
  };
}

export function mutantOf(fault: KnownFault, specific: boolean): Mutant {
  return {
    name: fault.name,
    class: fault.class,
    specific,
    compute: computedOnce((drawn, { previous }) => {
      const faulty = fault.outputs(faultContextOf(drawn, VALUES_ONLY, previous));
      return faulty === undefined ? rightValues(drawn) : mapRecord(faulty, ({ value }) => value.slice());
    }),
  };
}

/** Right values, and the rest of the last tile zeroed. */
const NO_TAIL_CHECK: Mutant = {
  name: 'write-past-the-end',
  class: 'tails',
  specific: false,
  compute(drawn) {
    const values = rightValues(drawn);
    const [output] = drawn.outputs;
    output.image.fill(0, output.offset + spanOf(output), output.offset + roundUp(spanOf(output), TILE_BYTES));
    return values;
  },
};

/** Beyond the first subgroup, one lane in turn reads a neighbour's slot on every other call. */
const MISSING_BARRIER: Mutant = {
  name: RACE,
  class: 'races',
  specific: false,
  compute(drawn, { call }) {
    const values = rightValues(drawn);
    const output = values[drawn.outputs[0].name];
    if (call % 2 === 1 && output.length > 4) output[4 + (call % (output.length - 4))] = output[0] + 1;
    return values;
  },
};

/** Every known fault of the op as a kernel, and the two that show in memory and in repeats instead of in values. */
export function mutantsOf(spec: OpSpec): Mutant[] {
  const mutants = knownFaults(spec).map((fault, index) => mutantOf(fault, index < specificFaults(spec).length));
  return [...mutants, NO_TAIL_CHECK, MISSING_BARRIER];
}

export function simulationOf(variant: SomeVariant): Simulation {
  const { name, precision, gpu } = variant;
  const compute = computedOnce(({ inputs, params }) => variant.compute(inputs, params));
  return { name, precision, gpu, accepts: variant.accepts as Accepts | undefined, compute };
}
