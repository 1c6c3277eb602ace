/** A product's bias, and the layouts of its operands. The plain one has w [..., rows, cols] and x [tokens, ..., cols]. */
import { mapRecord } from '@opdiff/harness/helpers';
import type { EdgeCase, FormulaTensor, Source, Tensor } from '@opdiff/harness/spec';
import {
  convention,
  elementCount,
  elements,
  FLOAT_TYPES,
  isQuant,
  oneOf,
  uniform,
  zeroTensor,
} from '@opdiff/harness/spec';
import { transposedTensor, withAxesSwapped } from '@opdiff/harness/swap-axes';
import { type MatrixParams, MatrixSpec } from './matrix.ts';
import { SMALL_INTEGERS } from './matrix-families.ts';

export const PRODUCT_CONVENTIONS = {
  has_bias: convention('the operand bias is added to the product', [false, true]),
  w_transposed: convention('each matrix of w is stored as [cols, rows]; for float types only', [false, true]),
};

export const X_TRANSPOSED = convention('x is stored with tokens as its last axis: [..., cols, tokens]', [false, true]);

/** Each product has those of the optional ones that apply to it. */
export type ProductParams = MatrixParams & {
  readonly has_bias: boolean;
  readonly w_transposed?: boolean;
  readonly tokens?: number;
  readonly x_transposed?: boolean;
  readonly group_major?: boolean;
};

export type Factors<Value> = { readonly w: Value; readonly x: Value; readonly bias?: Value };

export const PLAIN_LAYOUT = { w_transposed: false, x_transposed: false, group_major: false };

type Axes = Readonly<Record<string, number>>;

export function weightShape({ rows, cols, w_transposed }: ProductParams, outer: Axes = {}): Axes {
  return w_transposed ? { ...outer, cols, rows } : { ...outer, rows, cols };
}

/** `slots` is the axis of a token's several inputs. */
export function inputShape({ tokens = 1, cols, x_transposed, group_major }: ProductParams, slots: Axes = {}): Axes {
  if (x_transposed) return { ...slots, cols, tokens };
  return group_major ? { ...slots, tokens, cols } : { tokens, ...slots, cols };
}

/** A formula's inputs, seen in the plain layout. */
export function plainViews<Inputs extends Factors<FormulaTensor>>(inputs: Inputs, params: ProductParams): Inputs {
  const { w, x } = inputs;
  // A copy, since a formula's params throw for a name that the op lacks.
  const { w_transposed, x_transposed, group_major } = { ...params };
  const byToken = group_major ? x.transpose(0, 1) : x;
  return {
    ...inputs,
    w: w_transposed ? w.transpose(-2, -1) : w,
    x: x_transposed ? x.permute(-1, ...x.shape.slice(1).keys()) : byToken,
  };
}

/** A case's inputs, copied into the plain layout. */
export function plainTensors<Inputs extends Factors<Tensor>>(inputs: Inputs, params: ProductParams): Inputs {
  const { tokens = 1, cols, w_transposed, x_transposed, group_major } = params;
  const { w, x } = inputs;
  const run = x_transposed ? 1 : cols;
  const sizes = [elementCount(x.shape) / tokens / run, tokens, run];
  const shape = [tokens, ...x.shape.slice(0, -2), cols];
  return {
    ...inputs,
    w: w_transposed ? transposedTensor(w) : w,
    x: x_transposed || group_major ? withAxesSwapped(x, sizes, shape) : x,
  };
}

/** Draws a tensor of [..., height, width, run] whose rows have `cols` elements, and stores it with the two swapped. */
function storedSwapped(source: Source, cols: number, sizesOf: (count: number) => readonly number[]): Source {
  return (target, stream) => {
    const count = elementCount(target.shape);
    const plain = zeroTensor(target.dtype, [count / cols, cols]);
    source(plain, stream);
    target.data.set(withAxesSwapped(plain, sizesOf(count), target.shape).data);
  };
}

const UNIT_BIAS = uniform(-4, 4);
/** For the families that look for errors which a bias would hide: two rows in three keep their full power. */
const OCCASIONAL_BIAS = elements((index, stream) => (index % 3 === 0 ? stream.uniform(index, -4, 4) : 0));

const BIASES: Readonly<Record<string, Source>> = Object.fromEntries([
  ...['uniform', 'positive', 'outliers', 'repeated_ids', 'empty_slots'].map((name) => [name, UNIT_BIAS]),
  ...['integers', 'sparse', 'two_terms', 'full_scale', 'sweep'].map((name) => [name, SMALL_INTEGERS]),
  ['huge', oneOf([-(2 ** 17), 2 ** 17])],
]);

interface PlainFamily<Params> {
  readonly about: string;
  draw(params: Params): Factors<Source>;
}

/** The families with a bias, and in the case's layout, so that a probe holds the same terms in each. */
export function inEveryLayout<Params extends ProductParams, Family extends PlainFamily<Params>>(
  families: Readonly<Record<string, Family>>,
): Record<string, Family> {
  return mapRecord(families, (family, name) => ({
    ...family,
    draw(params: Params) {
      const { tokens = 1, rows, cols, w_transposed, x_transposed, group_major } = params;
      const { w, x, ...others } = family.draw(params);
      const run = x_transposed ? 1 : cols;
      return {
        bias: BIASES[name] ?? OCCASIONAL_BIAS,
        ...others,
        w: w_transposed ? storedSwapped(w, cols, () => [rows, cols]) : w,
        x: x_transposed || group_major ? storedSwapped(x, cols, (count) => [tokens, count / tokens / run, run]) : x,
      };
    },
  }));
}

/** Named cases of a bias, for an op whose other sizes are `sizes`. */
export function biasCases<Sizes extends object>(sizes: Sizes): (Sizes & EdgeCase<ProductParams>)[] {
  return [
    { why: 'a bias past a tile of rows, in an exact sum', rows: 67, cols: 96, input: 'two_terms' },
    { why: 'a bias counts once, where few long rows are split', rows: 2, cols: 4352, input: 'two_terms' },
    { why: "short rows show a bias's rounding", rows: 9, cols: 8 },
    { why: 'a bias past the largest f16', rows: 9, cols: 8, input: 'huge' },
  ].map((row) => ({ ...row, ...sizes, has_bias: true }));
}

/** Each of these layouts has loads of its own, and so needs its own sweep. */
export function layoutCases<Sizes extends object>(
  sizes: Sizes,
  layouts: readonly Partial<ProductParams>[],
): (Sizes & EdgeCase<ProductParams>)[] {
  return layouts.flatMap((layout) => [
    { why: 'no two sizes alike, and a tail in each', rows: 19, cols: 35, ...sizes, ...layout, input: 'sweep' },
    {
      why: 'every column decides an exact sum',
      rows: 19,
      cols: 1031,
      ...sizes,
      ...layout,
      input: 'sweep',
      level: 'narrow',
    },
  ]);
}

/** A product whose operands may lie in these ways. */
export abstract class ProductSpec extends MatrixSpec {
  override problem({ w_transposed, w_type }: ProductParams): string | undefined {
    if (!w_transposed || !isQuant(w_type)) return undefined;
    return `w_transposed needs a w_type among ${FLOAT_TYPES.join(', ')}, because ${w_type} has one layout`;
  }
}
