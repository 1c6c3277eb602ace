import type { StoredType } from '../stored.ts';

export const SAFETENSORS_TYPES: ReadonlyMap<string, StoredType> = new Map([
  ['F64', 'f64'],
  ['F32', 'f32'],
  ['F16', 'f16'],
  ['BF16', 'bf16'],
  ['I32', 'i32'],
  ['U32', 'u32'],
  ['I64', 'i64'],
]);

/** The header's length comes first, as a u64. */
export const LENGTH_BYTES = 8;
export const METADATA_KEY = '__metadata__';
