import { typesBy } from '../stored.ts';

export const MAGIC = 'GGUF';
export const DEFAULT_ALIGNMENT = 32;

export const TENSOR_TYPES = typesBy('gguf').set(27, 'i64');

/** ggml's other types, so that an error can name them. */
const UNSUPPORTED_TYPES: ReadonlyMap<number, string> = new Map([
  [9, 'Q8_1'],
  [15, 'Q8_K'],
  [16, 'IQ2_XXS'],
  [17, 'IQ2_XS'],
  [18, 'IQ3_XXS'],
  [19, 'IQ1_S'],
  [21, 'IQ3_S'],
  [22, 'IQ2_S'],
  [24, 'I8'],
  [25, 'I16'],
  [29, 'IQ1_M'],
  [31, 'Q4_0_4_4'],
  [32, 'Q4_0_4_8'],
  [33, 'Q4_0_8_8'],
  [34, 'TQ1_0'],
  [35, 'TQ2_0'],
  [36, 'IQ4_NL_4_4'],
  [37, 'IQ4_NL_4_8'],
  [38, 'IQ4_NL_8_8'],
  [41, 'Q1_0'],
]);

export function tensorTypeName(id: number): string {
  const name = TENSOR_TYPES.get(id)?.toUpperCase() ?? UNSUPPORTED_TYPES.get(id);
  return name === undefined ? `${id}` : `${name} (${id})`;
}
