import type { Expectations, Fault, FaultContext, Tensors } from '../fault.ts';
import type { Params } from '../params.ts';
import type { Arithmetic } from '../precision.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { readMemory, unpack } from '../trial/memory.ts';

/** The context of any op. Faults that all ops share may also look at where the operands lie. */
export interface DrawnContext extends FaultContext<Params, Tensors, Expectations> {
  readonly drawn: DrawnCase;
}

export interface KnownFault extends Omit<Fault<Params, Tensors, Expectations>, 'outputs'> {
  outputs(context: DrawnContext): Expectations | undefined;
}

export function mapOutputs<T>(
  outputs: Expectations,
  change: (output: Expectations[string], name: string) => T,
): Record<string, T> {
  return Object.fromEntries(Object.entries(outputs).map(([name, output]) => [name, change(output, name)]));
}

/** With `got`, a fault follows the kernel's own choices where several are right. */
export function faultContextOf(
  drawn: DrawnCase,
  arithmetic: Arithmetic,
  previous: Params | undefined,
  got?: Tensors,
): DrawnContext {
  const { spec } = drawn;
  return {
    drawn,
    params: drawn.params,
    inputs: drawn.inputs,
    arithmetic,
    previous,
    got,
    reference(change) {
      if (change === undefined) {
        const expected = got === undefined ? drawn.expected(arithmetic) : drawn.expectedFor(got, arithmetic);
        return mapOutputs(expected, ({ value, radius }) => ({ value: value.slice(), radius: radius?.slice() }));
      }
      const inputs = { ...drawn.inputs, ...change.inputs } as Tensors;
      const params = { ...drawn.params, ...change.params } as Params;
      return (
        (got && spec.nearestAnswer?.(got, inputs, params, arithmetic)) ?? spec.reference(inputs, params, arithmetic)
      );
    },
    before: (name) => unpack(drawn.operand(name), drawn.operand(name).image),
    memory: (name, start, count) => readMemory(drawn.operand(name), start, count),
  };
}
