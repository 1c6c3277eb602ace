import type { OpSpec } from '../op-spec.ts';
import type { SomeVariant } from './mutant.ts';

/** Every honest variant of an op. The first is the plainest, at full precision. */
export async function honestVariantsOf(spec: OpSpec): Promise<readonly SomeVariant[]> {
  return (await spec.honestVariants?.()) ?? [];
}
