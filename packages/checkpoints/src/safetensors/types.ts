import { type StoredType, typesBy } from '../stored.ts';

export const SAFETENSORS_TYPES = new Map<unknown, StoredType>([
  ...typesBy('safetensors'),
  ['U32', 'u32'],
  ['I64', 'i64'],
]);

/** The header's length comes first, as a u64. */
export const LENGTH_BYTES = 8;
export const METADATA_KEY = '__metadata__';
