import type { FloatType } from '@opdiff/harness/dtype';
import type { Operands } from './kernel.ts';

/** Copies one head's new key and value to a row of their caches. */
export function cacheWriter(
  operands: Operands<'cache_k' | 'cache_v' | 'new_k' | 'new_v'>,
  { cache_type, head_dim }: { readonly cache_type: FloatType; readonly head_dim: number },
): (newRow: number, cacheRow: number) => void {
  const newKeys = operands.input('new_k', { width: head_dim });
  const newValues = operands.input('new_v', { width: head_dim });
  const keys = operands.rows('cache_k', cache_type, head_dim);
  const values = operands.rows('cache_v', cache_type, head_dim);
  return (newRow, cacheRow) => {
    keys.write(cacheRow, newKeys, newRow * head_dim);
    values.write(cacheRow, newValues, newRow * head_dim);
  };
}
