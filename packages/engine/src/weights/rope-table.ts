import { UsageError } from '@opdiff/harness/errors';
import { type Tensor, valuesOf } from '@opdiff/harness/tensor';
import type { RopeConfig } from '../config/config.ts';
import { frequencies } from '../config/rope.ts';
import { ROPE_DIVISORS } from './gguf-names.ts';
import type { StoredTensor, TensorStore } from './store.ts';
import type { Weight } from './weights.ts';

async function readDivisors(stored: StoredTensor): Promise<Float64Array> {
  const divisors = valuesOf(await stored.read());
  const wrong = divisors.findIndex((divisor) => !(divisor > 0));
  if (wrong < 0) return divisors;
  throw new UsageError(`${stored.label} holds ${divisors[wrong]} at element ${wrong}, but each must be above 0`);
}

/** A rope's `inv_freq`. */
export function ropeTable(store: TensorStore, rope: RopeConfig): Weight {
  const shape = [rope.dims / 2];
  const stored = rope.storedDivisors ? store({ name: ROPE_DIVISORS, shape, purpose: 'scale' }) : undefined;
  const load = async (): Promise<Tensor> => ({
    dtype: 'f32',
    shape,
    data: frequencies(rope, stored && (await readDivisors(stored))),
  });
  return { name: `inv_freq ${JSON.stringify(rope)}`, dtype: 'f32', shape, load };
}
