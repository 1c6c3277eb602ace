import { operandsOf } from '@opdiff/harness/case';
import { tensorOfValues } from '@opdiff/harness/tensor';

/** A block as one f32 kernel, made of its ops' honest variants. `change` gives it other params than it was called with. */
export async function honestKernel(spec, change = (params) => params) {
  const [variant] = await spec.honestVariants();
  return (operands, params) => {
    const read = operandsOf(spec, params).filter(({ access }) => access !== 'write');
    const inputs = read.map(({ name, dtype, shape }) => [name, tensorOfValues(dtype, shape, operands[name])]);
    const outputs = variant.compute(Object.fromEntries(inputs), change(params));
    for (const [name, values] of Object.entries(outputs)) operands[name].set(values);
  };
}
