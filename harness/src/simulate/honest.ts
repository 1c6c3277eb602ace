import { isDerived } from '../formula/derive.ts';
import type { OpSpec } from '../op-spec.ts';
import { formulaVariants } from './formula-variants.ts';
import type { SomeVariant } from './mutant.ts';

/** Every honest variant of an op, its own first. The first is the plainest, at full precision. */
export async function honestVariantsOf(spec: OpSpec): Promise<readonly SomeVariant[]> {
  const own = (await spec.honestVariants?.()) ?? [];
  return isDerived(spec) && spec.derives.includes('variants') ? [...own, ...formulaVariants(spec)] : own;
}
