import { FLOAT_TYPES, type FloatType } from './dtype.ts';

const FLOAT_OPERANDS = ['f32', 'tf32', 'f16', 'bf16'] as const;
export const OPERAND_PRECISIONS = [...FLOAT_OPERANDS, 'q8'] as const;
export const ROUNDINGS = ['nearest', 'any'] as const;

export type OperandFormat = (typeof OPERAND_PRECISIONS)[number];
type FloatOperand = (typeof FLOAT_OPERANDS)[number];

/** What a kernel says of its own arithmetic. A role that it leaves out follows `operands` or `accumulate`. */
export interface Precision {
  /** What it rounds operands to inside. */
  readonly operands: OperandFormat;
  /** What it sums in. */
  readonly accumulate: FloatType;
  /** `any` allows truncation, as in tensor cores. */
  readonly rounding: (typeof ROUNDINGS)[number];
  /** The weights of a matrix product. */
  readonly weights?: FloatOperand;
  /** What the weights multiply, and every intermediate outside attention. */
  readonly activations?: OperandFormat;
  /** The elements that share a step, under `q8`. Default: any of 32, 64, 128 and 256. */
  readonly q8_block?: number | 'row';
  /** Keys and values, as attention reads them. */
  readonly cache?: FloatOperand;
  /** Queries, scores and softmax weights. */
  readonly attention?: FloatOperand;
  /** The sum of a matrix product. */
  readonly dot_sum?: FloatType;
  /** The sum of q·k. */
  readonly score_sum?: FloatType;
  /** Attention's sum of weighted values. */
  readonly value_sum?: FloatType;
  /** Any other sum, such as a norm's squares or a softmax's total. */
  readonly row_sum?: FloatType;
  /** `stepped`: a rope adds its frequency once for each position, instead of multiplying. */
  readonly angle?: 'multiplied' | 'stepped';
}

export const OPERAND_ROLES = {
  weights: FLOAT_OPERANDS,
  activations: OPERAND_PRECISIONS,
  cache: FLOAT_OPERANDS,
  attention: FLOAT_OPERANDS,
} as const;
export const SUM_ROLES = {
  dot_sum: FLOAT_TYPES,
  score_sum: FLOAT_TYPES,
  value_sum: FLOAT_TYPES,
  row_sum: FLOAT_TYPES,
} as const;
export type OperandRole = keyof typeof OPERAND_ROLES;
export type SumRole = keyof typeof SUM_ROLES;

const operandRoles = Object.keys(OPERAND_ROLES) as OperandRole[];
const sumRoles = Object.keys(SUM_ROLES) as SumRole[];

export const FULL_PRECISION: Precision = { operands: 'f32', accumulate: 'f32', rounding: 'nearest' };

/** 8-bit blocks are only ever made of activations. */
export function formatOf(precision: Precision, role: OperandRole): OperandFormat {
  const format = precision[role] ?? precision.operands;
  return format === 'q8' && role !== 'activations' ? 'f32' : format;
}

export function sumFormatOf(precision: Precision, role: SumRole): FloatType {
  return precision[role] ?? precision.accumulate;
}

/** Outside a matrix product, `q8` rounds nothing. f16 has the digits of tf32, and less range. */
const BY_COARSENESS = ['f32', 'q8', 'tf32', 'f16', 'bf16'];

export function coarsest<Format extends OperandFormat>(...formats: Format[]): Format {
  return formats.reduce((a, b) => (BY_COARSENESS.indexOf(b) > BY_COARSENESS.indexOf(a) ? b : a));
}

function formatsOf(precision: Precision): OperandFormat[] {
  return [
    ...operandRoles.map((role) => formatOf(precision, role)),
    ...sumRoles.map((role) => sumFormatOf(precision, role)),
  ];
}

export function isFullPrecision(precision: Precision): boolean {
  const { rounding, angle } = precision;
  return formatsOf(precision).every((format) => format === 'f32') && rounding === 'nearest' && angle !== 'stepped';
}

/** Whether it rounds to anything below f32. */
export function isNarrowPrecision(precision: Precision): boolean {
  return formatsOf(precision).some((format) => format !== 'f32');
}

export function sumsInF32(precision: Precision): boolean {
  return sumRoles.every((role) => sumFormatOf(precision, role) === 'f32');
}

/** 8-bit blocks keep their step in f16. */
export function usesF16(precision: Precision): boolean {
  return formatsOf(precision).some((format) => format === 'f16' || format === 'q8');
}

/**
 * For bounds that read only `operands` and `accumulate`: each becomes the coarsest of the roles that an op with these
 * params has. Every role is spelt out, so that it keeps its meaning.
 */
export function precisionIn<P extends Precision>(precision: P, params: object): P {
  if (![...operandRoles, ...sumRoles].some((role) => precision[role] !== undefined)) return precision;
  const spelt = {
    ...precision,
    ...Object.fromEntries(operandRoles.map((role) => [role, formatOf(precision, role)])),
    ...Object.fromEntries(sumRoles.map((role) => [role, sumFormatOf(precision, role)])),
  } as P & Required<Precision>;
  const [hasWeights, hasCache] = ['w_type' in params, 'cache_type' in params];
  const operands = coarsest<OperandFormat>(
    spelt.activations,
    ...(hasWeights && spelt.activations !== 'q8' ? [spelt.weights] : []),
    ...(hasCache ? [spelt.cache, spelt.attention] : []),
  );
  const accumulate = coarsest(spelt.dot_sum, spelt.row_sum, ...(hasCache ? [spelt.score_sum, spelt.value_sum] : []));
  return { ...spelt, operands, accumulate };
}

function withoutDefaults(precision: Partial<Precision>): [string, string | number][] {
  return Object.entries(precision).filter(([key, value]) => value !== Reflect.get(FULL_PRECISION, key));
}

/** `operands=bf16,rounding=any`, as `--precision` takes it. */
export function precisionFlag(precision: Partial<Precision>): string {
  return (
    withoutDefaults(precision)
      .map((pair) => pair.join('='))
      .join(',') || 'operands=f32'
  );
}

/** `{ operands: 'bf16', rounding: 'any' }`, as it is written in a module. */
export function describePrecision(precision: Partial<Precision>): string {
  const pairs = withoutDefaults(precision).map(
    ([key, value]) => `${key}: ${typeof value === 'string' ? `'${value}'` : value}`,
  );
  return `{ ${pairs.join(', ')} }`;
}

/** `{"operands": "bf16", "rounding": "any"}`, as it is written in Python and in a hello. */
export function precisionJson(precision: Partial<Precision>): string {
  const pairs = withoutDefaults(precision).map(([key, value]) => `"${key}": ${JSON.stringify(value)}`);
  return `{${pairs.join(', ')}}`;
}

/** All that a bound may depend on besides the inputs. */
export interface Arithmetic extends Precision {
  /** `sin` and `cos` are only as good as WGSL promises. */
  readonly looseTrig: boolean;
  /** As in WGSL, what is held in f16 may go to either neighbour, or to zero if it is subnormal. */
  readonly looseF16: boolean;
  /** The inputs are independent draws, so rounding errors cancel like √n. */
  readonly independent: boolean;
  /** Every intermediate is spread over many steps of any format: see `Family.spread`. */
  readonly spread?: boolean;
  /** Of errors that cancel so, the radius holds one deviation: what the root mean square of a row stays below. */
  readonly typical?: boolean;
  /** Nobody will read the radii, so the costly ones may be left at zero. */
  readonly valuesOnly: boolean;
}

export const F32_ARITHMETIC: Arithmetic = {
  ...FULL_PRECISION,
  looseTrig: false,
  looseF16: false,
  independent: false,
  valuesOnly: false,
};

export const VALUES_ONLY: Arithmetic = { ...F32_ARITHMETIC, valuesOnly: true };
