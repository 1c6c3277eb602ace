import { judgeOutput, judgeValues } from '../compare.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { judgedPart } from '../judged-part.ts';
import type { Params } from '../params.ts';
import type { Arithmetic } from '../precision.ts';
import type { Tensor } from '../tensor.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { faultContextOf, type KnownFault } from './fault-context.ts';

/** A case with what a kernel gave for it. */
export interface Sample {
  readonly drawn: DrawnCase;
  readonly outputs: Tensors;
  readonly arithmetic: Arithmetic;
  readonly previous?: Params;
}

/** `silent`: the fault would not show in this case. `in doubt`: the outputs fit it, but are no proof of it. */
export type Match = 'reproduces' | 'differs' | 'in doubt' | 'silent';

function accepts(expected: ExpectedOutputs, values: ExpectedOutputs, outputs: Tensors): boolean {
  return Object.entries(outputs).every(
    ([name, { dtype }]) => judgeValues(dtype, values[name].value, expected[name]).wrong === 0,
  );
}

export function fits(expected: ExpectedOutputs, outputs: Tensors): boolean {
  return Object.entries(outputs).every(([name, got]) => judgeOutput(got, expected[name]).wrong === 0);
}

/** Whether the kernel's outputs lie within these radii. One that lets the right answer pass as well would fit almost anything. */
export function reproduces(faulty: ExpectedOutputs, { drawn, outputs, arithmetic }: Sample): boolean {
  const judged = judgedPart(drawn, faulty);
  return fits(judged, outputs) && !accepts(judged, drawn.expectedFor(outputs, arithmetic), outputs);
}

export function matchFault(fault: KnownFault, sample: Sample): Match {
  const { drawn, outputs, arithmetic, previous } = sample;
  const context = faultContextOf(drawn, arithmetic, previous, outputs);
  // An output that starts as NaN has the same bits whether it is left alone or given a NaN from the poison.
  let restsOnNaN = false;
  const before = (name: string): Tensor => {
    restsOnNaN ||=
      drawn.params.poison === 'nan' && drawn.operand(name).access === 'write' && outputs[name]?.dtype !== 'i32';
    return context.before(name);
  };
  const whole = fault.outputs({ ...context, before });
  if (whole === undefined) return 'silent';
  const faulty = judgedPart(drawn, whole);
  const truth = drawn.expectedFor(outputs, arithmetic);
  if (accepts(truth, faulty, outputs)) {
    // A fault just inside the radius can be rounded to just outside it.
    return fits(faulty, outputs) && !fits(truth, outputs) ? 'in doubt' : 'silent';
  }
  if (!fits(faulty, outputs)) return 'differs';
  return restsOnNaN || accepts(faulty, truth, outputs) ? 'in doubt' : 'reproduces';
}
