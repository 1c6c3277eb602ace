import type { ExpectedOutputs, Fault, FaultContext, Tensors } from '../fault.ts';
import { mapRecord } from '../helpers.ts';
import type { Params } from '../params.ts';
import type { Arithmetic } from '../precision.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { readMemory, unpack } from '../trial/memory.ts';

/** The context of any op. Faults that all ops share may also look at where the operands lie. */
export interface DrawnContext extends FaultContext<Params, Tensors, ExpectedOutputs> {
  readonly drawn: DrawnCase;
}

export interface KnownFault extends Omit<Fault<Params, Tensors, ExpectedOutputs>, 'outputs'> {
  outputs(context: DrawnContext): ExpectedOutputs | undefined;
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
        return mapRecord(expected, ({ value, radius }) => ({ value: value.slice(), radius: radius?.slice() }));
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
