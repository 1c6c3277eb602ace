import { judgeOutput, judgeValues } from '../compare.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import type { Params } from '../params.ts';
import type { Arithmetic } from '../precision.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { faultContextOf, type KnownFault } from './fault-context.ts';

/** A case with what a kernel gave for it. */
export interface Sample {
  readonly drawn: DrawnCase;
  readonly outputs: Tensors;
  readonly arithmetic: Arithmetic;
  readonly previous: Params | undefined;
}

/** `silent`: the fault would not show in this case, so it says nothing for or against. */
export type Match = 'reproduces' | 'differs' | 'silent';

function accepts(expected: ExpectedOutputs, values: ExpectedOutputs, outputs: Tensors): boolean {
  return Object.entries(outputs).every(
    ([name, { dtype }]) => judgeValues(dtype, values[name].value, expected[name]).wrong === 0,
  );
}

function fits(expected: ExpectedOutputs, outputs: Tensors): boolean {
  return Object.entries(outputs).every(([name, got]) => judgeOutput(got, expected[name]).wrong === 0);
}

export function matchFault(fault: KnownFault, { drawn, outputs, arithmetic, previous }: Sample): Match {
  const faulty = fault.outputs(faultContextOf(drawn, arithmetic, previous, outputs));
  if (faulty === undefined) return 'silent';
  const truth = drawn.expectedFor(outputs, arithmetic);
  if (accepts(truth, faulty, outputs)) {
    // A fault just inside the radius can be rounded to just outside it.
    return fits(faulty, outputs) && !fits(truth, outputs) ? 'differs' : 'silent';
  }
  // A radius that lets the right answer pass as well would fit almost anything.
  return fits(faulty, outputs) && !accepts(faulty, truth, outputs) ? 'reproduces' : 'differs';
}
