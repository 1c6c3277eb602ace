import { type Case, operandsOf } from './case.ts';
import { elementCount } from './dtype.ts';
import type { ExpectedOutputs, Tensors } from './fault.ts';

/** The same outputs, but where the spec judges nothing they have no value and an infinite radius. */
export function judgedPart(
  { spec, params, inputs }: Omit<Case, 'id'> & { readonly inputs: Tensors },
  outputs: ExpectedOutputs,
): ExpectedOutputs {
  const unjudged = spec.unjudgedFrom?.(inputs, params);
  if (unjudged === undefined) return outputs;
  const judged = { ...outputs };
  for (const { name, shape } of operandsOf(spec, params)) {
    if (!(name in outputs && unjudged[name] < shape[0])) continue;
    const start = unjudged[name] * elementCount(shape.slice(1));
    const { value, radius = new Float64Array(value.length) } = outputs[name];
    judged[name] = {
      ...outputs[name],
      value: value.slice().fill(Number.NaN, start),
      radius: radius.slice().fill(Infinity, start),
    };
  }
  return judged;
}
