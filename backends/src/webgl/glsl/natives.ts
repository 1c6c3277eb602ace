import type { GpuThread } from '../types.ts';

/** The largest square matrix that `setCell` holds. */
export const CELL_SIDE = 8;

/** The `this` of a built-in kernel: gpu.js compiles `this.name(…)` to a call of the native function of that name. */
export interface Fragment extends Pick<GpuThread, 'thread'> {
  /** Makes a literal an integer. */
  integer(value: number): number;
  /** Integer division and remainder, of operands that are not negative. gpu.js's `/` and `%` work in f32. */
  div(a: number, b: number): number;
  rem(a: number, b: number): number;
  /** An integer that orders as the float does, subnormals too. Both zeros give 0. */
  orderOf(value: number): number;
  /** The mean of two integers, rounded up, without overflow. */
  midpoint(low: number, high: number): number;
  /** The word, with `width` of its bits from `shift` on replaced by the lowest of `bits`. */
  withBits(word: number, bits: number, shift: number, width: number): number;
  /** The bits of the nearest f16. */
  halfBits(value: number): number;
  /** eˣ for x ≤ 0, −∞ included. */
  decay(x: number): number;
  sigmoid(x: number): number;
  silu(x: number): number;
  softplus(x: number): number;
  /** The standard normal distribution function. */
  normalCdf(x: number): number;
  /** The cosine and the sine. */
  turn(angle: number): readonly [number, number];
  /** A matrix private to one fragment: gpu.js has no local arrays. */
  cell(row: number, col: number): number;
  setCell(row: number, col: number, value: number): void;
}

export const NATIVES_GLSL = /* glsl */ `
int integer(int value) {
  return value;
}

int div(int a, int b) {
  return a / b;
}

int rem(int a, int b) {
  return a % b;
}

int orderOf(float value) {
  int bits = floatBitsToInt(value);
  return bits < 0 ? -(bits & 0x7fffffff) : bits;
}

int midpoint(int low, int high) {
  return (low >> 1) + (high >> 1) + ((low | high) & 1);
}

int withBits(int word, int bits, int shift, int width) {
  int mask = (1 << width) - 1;
  return (word & ~(mask << shift)) | ((bits & mask) << shift);
}

int halfBits(float value) {
  return int(toBits(value, F16));
}

// e^-104 is below the least f32.
float decay(float x) {
  return x < -104.0 ? 0.0 : exp(x);
}

float sigmoid(float x) {
  float small = decay(-abs(x));
  return (x < 0.0 ? small : 1.0) / (1.0 + small);
}

float silu(float x) {
  return x * sigmoid(x);
}

// GLSL's log is loose near 1. ln(1 + e) = 2 atanh(z) with z = e / (2 + e) <= 1/3, where eight terms reach 2^-29.
float softplus(float x) {
  float small = decay(-abs(x));
  float z = small / (2.0 + small);
  float series = 0.0;
  for (int odd = 15; odd > 0; odd -= 2) series = series * z * z + 1.0 / float(odd);
  return max(x, 0.0) + 2.0 * z * series;
}

// Near 0, the series 1/2 + density * (x + x^3/3 + x^5/15 + ...). Beyond 1, Laplace's continued fraction for the tail,
// whose error after n steps is about exp(-2 |x| sqrt(n)).
float normalCdf(float x) {
  float size = abs(x);
  float density = 0.3989422804 * decay(-0.5 * x * x);
  if (size < 1.0) {
    float series = 1.0;
    for (int odd = 19; odd > 1; odd -= 2) series = 1.0 + series * x * x / float(odd);
    return 0.5 + density * x * series;
  }
  float fraction = size + 10.0;
  for (int n = 100; n > 0; n--) fraction = size + float(n) / fraction;
  return x < 0.0 ? density / fraction : 1.0 - density / fraction;
}

// GLSL promises nothing of sin and cos. Quarter turns go in three parts, the first two short enough for exact
// products. On the eighth of a turn that is left, the Taylor series below are within 2^-28.
vec2 turn(float angle) {
  float quarters = roundEven(angle * 0.6366197724);
  float r = angle - quarters * 1.5703125;
  r -= quarters * 4.837512969970703e-4;
  r -= quarters * 7.549789954891882e-8;
  float cosine = 1.0;
  float sine = 1.0;
  for (int n = 10; n > 0; n -= 2) {
    cosine = 1.0 - cosine * r * r / float(n * (n - 1));
    sine = 1.0 - sine * r * r / float(n * (n + 1));
  }
  int quadrant = int(quarters) & 3;
  vec2 turned = (quadrant & 1) == 0 ? vec2(cosine, sine * r) : vec2(-sine * r, cosine);
  return quadrant < 2 ? turned : -turned;
}

float cells[${CELL_SIDE * CELL_SIDE}];

float cell(int row, int col) {
  return cells[row * ${CELL_SIDE} + col];
}

void setCell(int row, int col, float value) {
  cells[row * ${CELL_SIDE} + col] = value;
}
`;

/** The prototypes, from which gpu.js learns the types of the native functions. */
export const NATIVE_FUNCTIONS = [...NATIVES_GLSL.matchAll(/^\w+ (\w+)\(.*\)(?= \{$)/gm)].map(([prototype, name]) => ({
  name,
  source: `${prototype};`,
}));
