/** WGSL's functions on plain numbers. The compiled code rounds each result to its type. */
import { f16ToNumber, numberToF16 } from '@opdiff/harness/half';

export type Kind = 'bool' | 'i32' | 'u32' | 'f32' | 'f16';
type Vector = readonly number[];

/**
 * Shaders carry packed quants in floats and `bitcast` them back, and JavaScript's own NaN forgets its bits. This one
 * keeps them while it is only copied, and is NaN in any arithmetic.
 */
class NanWithBits extends Number {
  readonly bits: number;

  constructor(bits: number) {
    super(Number.NaN);
    this.bits = bits;
  }
}

const keepingBits = (x: number, bits: number): number =>
  Number.isNaN(x) ? (new NanWithBits(bits) as unknown as number) : x;
const keptBits = (x: number | NanWithBits): number | undefined => (typeof x === 'number' ? undefined : x.bits);

export const toF16 = (x: number): number => f16ToNumber(numberToF16(+x));

export const ROUND: Readonly<Record<Kind, (x: number) => number>> = {
  bool: (x) => x,
  i32: (x) => x | 0,
  u32: (x) => x >>> 0,
  f32: Math.fround,
  f16: toF16,
};

/** Stands for a value that WGSL leaves open. It is finite, and large however its bits are read. */
export const POISON: Readonly<Record<Kind, number>> = {
  bool: 1,
  i32: 0x469c469c,
  u32: 0x469c469c,
  f32: 20_003,
  f16: 20_000,
};

const float = new Float32Array(1);
const word = new Uint32Array(float.buffer);

const clamp = (x: number, low: number, high: number): number => Math.min(Math.max(x, low), high);
const trailingZeros = (x: number): number => (x === 0 ? 32 : 31 - Math.clz32(x & -x));
const eachBit = (x: number): number[] => Array.from({ length: 32 }, (_, bit) => (x >>> bit) & 1);
const exponentOf = (x: number): number => (x === 0 || !Number.isFinite(x) ? 0 : Math.floor(Math.log2(Math.abs(x))) + 1);

/** What operators and conversions compile to. */
export const HELPERS = {
  toF16,
  bitsOfF16: (x: number): number => keptBits(x) ?? numberToF16(x),
  f16OfBits: (bits: number): number => keepingBits(f16ToNumber(bits), bits),
  bitsOfF32(x: number): number {
    float[0] = x;
    return keptBits(x) ?? word[0];
  },
  f32OfBits(bits: number): number {
    word[0] = bits;
    return keepingBits(float[0], word[0]);
  },
  quotient: (a: number, b: number): number => (b === 0 ? a : a / b),
  remainder: (a: number, b: number): number => (b === 0 ? 0 : a % b),
  // The limits are the largest f32 numbers that each type holds.
  toI32: (x: number): number => clamp(x, -(2 ** 31), 2 ** 31 - 128) | 0,
  toU32: (x: number): number => clamp(x, 0, 2 ** 32 - 256) >>> 0,
  exponentOf,
  fractionOf: (x: number): number => x * 2 ** -exponentOf(x),
};

const AS_IN_MATH =
  'abs acos acosh asin asinh atan atanh atan2 ceil cos cosh exp floor log log2 sign sin sinh sqrt tan tanh trunc';

/** Those that work on each component. Those of `SIGNED` take one more argument: whether the type is i32. */
export const COMPONENTWISE: Readonly<Record<string, (...args: number[]) => number>> = {
  ...Object.fromEntries(AS_IN_MATH.split(' ').map((name) => [name, Reflect.get(Math, name)])),
  // Beside a NaN, GPUs give the other operand.
  max: (a, b) => (a > b || Number.isNaN(+b) ? a : b),
  min: (a, b) => (a < b || Number.isNaN(+b) ? a : b),
  clamp,
  saturate: (x) => clamp(x, 0, 1),
  select: (no, yes, condition) => (condition ? yes : no),
  degrees: (x) => (x * 180) / Math.PI,
  radians: (x) => (x * Math.PI) / 180,
  exp2: (x) => 2 ** x,
  fma: (a, b, c) => a * b + c,
  fract: (x) => x - Math.floor(x),
  inverseSqrt: (x) => 1 / Math.sqrt(x),
  ldexp: (x, exponent) => x * 2 ** exponent,
  mix: (a, b, share) => a * (1 - share) + b * share,
  pow: (x, y) => x ** y,
  quantizeToF16: toF16,
  round: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
  step: (edge, x) => Number(edge <= x),
  smoothstep(low, high, x) {
    const t = clamp((x - low) / (high - low), 0, 1);
    return t * t * (3 - 2 * t);
  },
  countLeadingZeros: Math.clz32,
  countTrailingZeros: trailingZeros,
  countOneBits: (x) => eachBit(x).reduce((a, b) => a + b),
  reverseBits: (x) => eachBit(x).reduce((a, b) => 2 * a + b),
  firstLeadingBit: (x) => 31 - Math.clz32(x < 0 ? ~x : x),
  firstTrailingBit: (x) => (x === 0 ? -1 : trailingZeros(x)),
  extractBits(x, offset, count, isSigned) {
    const width = Math.min(count, 32 - Math.min(offset, 32));
    const top = x << (32 - offset - width);
    if (width === 0) return 0;
    return isSigned ? top >> (32 - width) : top >>> (32 - width);
  },
  insertBits(x, bits, offset, count) {
    const width = Math.min(count, 32 - Math.min(offset, 32));
    const mask = width === 0 ? 0 : (-1 >>> (32 - width)) << offset;
    return (x & ~mask) | ((bits << offset) & mask);
  },
};

export const SIGNED = ['extractBits'];

const unsignedByte = (bits: number, index: number): number => (bits >>> (8 * index)) & 0xff;
const signedByte = (bits: number, index: number): number => (bits << (24 - 8 * index)) >> 24;
const half = (bits: number, index: number): number => (bits >>> (16 * index)) & 0xffff;

/** One component of the result. */
export const UNPACKING: Readonly<Record<string, (bits: number, index: number) => number>> = {
  unpack4xU8: unsignedByte,
  unpack4xI8: signedByte,
  unpack4x8unorm: (bits, index) => unsignedByte(bits, index) / 255,
  unpack4x8snorm: (bits, index) => Math.max(signedByte(bits, index) / 127, -1),
  unpack2x16unorm: (bits, index) => half(bits, index) / 65_535,
  unpack2x16snorm: (bits, index) => Math.max(((half(bits, index) << 16) >> 16) / 32_767, -1),
  unpack2x16float: (bits, index) => f16ToNumber(half(bits, index)),
};

function packing(codeOf: (x: number) => number): (v: Vector) => Vector {
  return (v) => {
    const width = 32 / v.length;
    return [v.reduce((bits, x, index) => bits | ((codeOf(x) & (2 ** width - 1)) << (width * index)), 0)];
  };
}

const normalized = (low: number, steps: number) => packing((x) => Math.floor(0.5 + steps * clamp(x, low, 1)));
const dot = (a: Vector, b: Vector): number => a.reduce((sum, x, i) => sum + x * b[i], 0);
const packedDot = (byteAt: typeof signedByte) => (a: Vector, b: Vector) => [
  [0, 1, 2, 3].reduce((sum, i) => sum + byteAt(a[0], i) * byteAt(b[0], i), 0),
];

function determinant(m: Vector): number {
  const size = Math.sqrt(m.length);
  if (size === 1) return m[0];
  const minor = (row: number): Vector => m.filter((_, at) => at >= size && at % size !== row);
  return m.slice(0, size).reduce((sum, x, row) => sum + (-1) ** row * x * determinant(minor(row)), 0);
}

/** Those that take and give whole vectors. A scalar is a vector of one. */
export const OF_VECTORS: Readonly<Record<string, (...args: Vector[]) => Vector>> = {
  pack4xU8: packing((x) => x),
  pack4xI8: packing((x) => x),
  pack4xU8Clamp: packing((x) => Math.min(x, 255)),
  pack4xI8Clamp: packing((x) => clamp(x, -128, 127)),
  pack4x8unorm: normalized(0, 255),
  pack4x8snorm: normalized(-1, 127),
  pack2x16unorm: normalized(0, 65_535),
  pack2x16snorm: normalized(-1, 32_767),
  pack2x16float: packing((x) => numberToF16(+x)),
  dot4U8Packed: packedDot(unsignedByte),
  dot4I8Packed: packedDot(signedByte),
  all: (v) => [Number(v.every(Boolean))],
  any: (v) => [Number(v.some(Boolean))],
  length: (v) => [Math.hypot(...v)],
  distance: (a, b) => [Math.hypot(...a.map((x, i) => x - b[i]))],
  normalize: (v) => v.map((x) => x / Math.hypot(...v)),
  cross: (a, b) => a.map((_, i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]),
  reflect: (v, normal) => v.map((x, i) => x - 2 * dot(normal, v) * normal[i]),
  refract(v, normal, [ratio]) {
    const k = 1 - ratio ** 2 * (1 - dot(normal, v) ** 2);
    return v.map((x, i) => (k < 0 ? 0 : ratio * x - (ratio * dot(normal, v) + Math.sqrt(k)) * normal[i]));
  },
  faceForward: (v, a, b) => v.map((x) => (dot(a, b) < 0 ? x : -x)),
  determinant: (m) => [determinant(m)],
};
