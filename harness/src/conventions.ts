import { type DType, FLOAT_TYPES, FP8_TYPES, isQuant, WEIGHT_TYPES } from './dtype.ts';
import type { OpSpec } from './op-spec.ts';
import { convention, type Params } from './params.ts';
import { type Precision, usesF16 } from './precision.ts';

/** The conventions that several ops share. A spec lists those that it has among its params. */
export const CONVENTIONS = {
  w_type: convention('the format of the weight matrix', WEIGHT_TYPES),
  act_type: convention('the format of activations and float outputs', FLOAT_TYPES),
  cache_type: convention('the format of the cache', FLOAT_TYPES),
  cache_layout: convention('which of kv_heads and capacity is the outer axis', ['head_major', 'token_major']),
  in_place: convention('y is x', [false, true]),
  strided: convention('rows are padded; context.strides gives the strides', [false, true]),
  offsets: convention('operands start at a nonzero offset', [true, false]),
  ties: convention('which of equal values wins', ['lowest', 'highest', 'any']),
  negative_indices: convention('an index that the kernel reads may be −1, which stands for none', [true, false]),
} as const;

/** The `either` of a call whose indices are never −1, so that a kernel which takes none can run it too. */
export const NEVER_NEGATIVE = { negative_indices: [false] } as const;

/** The `suits` of a family that is all about indices of −1. */
export function takesNegativeIndices({ negative_indices }: { readonly negative_indices: boolean }): boolean {
  return negative_indices;
}

/** What a quantizer writes. */
export const QUANTIZED_TYPES = [...FP8_TYPES, 'q8_0', 'q4_0'] as const;

/** `cache_type` for the ops whose cache may be quantized. */
export const ANY_CACHE_TYPE = convention(
  'the format of the cache. q8_0 and q4_0 are blocks along a head; an FP8 code stands for itself times k_scale or v_scale',
  [...FLOAT_TYPES, ...QUANTIZED_TYPES],
);

/** The input that this output overwrites, in a case that runs in place. */
export function overwrittenBy({ inPlace }: OpSpec, params: Params, output: string): string | undefined {
  return params.in_place === true ? inPlace[output] : undefined;
}

/** A kernel that stores its inputs in f16, or rounds them to it, is not given any that f16 cannot hold. */
export function isOutOfRange({ spec, params }: { spec: OpSpec; params: Params }, precision?: Precision): boolean {
  if (!spec.families[String(params.input)].pastF16) return false;
  return [params.act_type, params.cache_type].includes('f16') || (precision !== undefined && usesF16(precision));
}

/** Whether the op reads an operand that may be quantized and is no cache: the matrix of a matrix product. */
export function hasWeightMatrix({ params, operands }: OpSpec): boolean {
  return Object.values(operands).some(({ type, access }) => {
    const param = access === 'read' && type !== 'cache_type' ? params[type] : undefined;
    return param !== undefined && 'values' in param && param.values.some((value) => isQuant(value as DType));
  });
}
