/** What the norms share. */

import type { EdgeCase, Family, FloatType, FormulaTensor, ParamsOf, SomeOperands, Source } from '@opdiff/harness/spec';
import { constant, elements, FORMATS, real, size, uniform, wideRange } from '@opdiff/harness/spec';
import { each } from '../each.ts';

export const NORM_SIZES = {
  rows: size('rows', { default: 3, drawUpTo: 20, typical: [1] }),
  cols: size('elements of a row', { default: 65, drawUpTo: 1100, typical: [64, 128, 256, 1024, 4096] }),
};

export const EPS = real('keeps the divisor above zero', {
  default: 1e-6,
  draws: [1e-5, 1e-3, 0.25],
  range: 'not negative',
});

export type NormParams = ParamsOf<typeof NORM_SIZES> & { readonly eps: number; readonly act_type: FloatType };

export function rmsNormalized(x: FormulaTensor, eps: number): FormulaTensor {
  return x.mul(x.square().mean(-1, true).add(eps).rsqrt());
}

/** Either sign, and from ½ to 1½ times the size of its row. */
function rowsOfSize(cols: number, sizeOf: (row: number) => number): Source {
  return elements((index, stream) => {
    const sign = stream.bits(2 * index) < 0 ? -1 : 1;
    return sign * stream.uniform(2 * index + 1, 0.5, 1.5) * sizeOf(Math.floor(index / cols));
  });
}

function oneOutlier(cols: number): Source {
  return elements((index, stream) => {
    const isOutlier = index % cols === stream.integer(2 * Math.floor(index / cols), 0, cols - 1);
    return isOutlier ? 800 : stream.uniform(2 * index + 1, -1, 1);
  });
}

/** `withX` adds the op's other inputs. `epsSize` is the size of the elements at which eps matters as much as they do. */
export function normFamilies<P extends NormParams>(
  withX: (x: Source) => Record<string, Source>,
  epsSize: (params: P) => number = ({ eps }) => Math.sqrt(eps),
): Record<string, Family<P, SomeOperands>> {
  return {
    uniform: { about: 'elements in ±2', draw: () => withX(uniform(-2, 2)) },
    tiny: {
      about: 'rows so small that eps decides, on either side of it',
      // The smallest element is a quarter of that size, and must be a normal number, as must its square in f32.
      suits: (params) => epsSize(params) / 4 >= (params.act_type === 'f16' ? FORMATS.f16.smallestNormal : 2 ** -60),
      draw: (params) => withX(rowsOfSize(params.cols, (row) => epsSize(params) * (row % 2 === 0 ? 0.5 : 2))),
    },
    zeros: {
      about: 'every second row is zero, from the first on',
      suits: ({ eps }) => eps > 0,
      draw: ({ cols }) => withX(rowsOfSize(cols, (row) => row % 2)),
    },
    outlier: {
      about: 'one element of each row is 800, whose square overflows f16',
      draw: ({ cols }) => withX(oneOutlier(cols)),
    },
    constant: {
      about: 'every element is 40, so all roundings agree and the sum overflows f16',
      draw: () => withX(constant(40)),
    },
    last_few: {
      about: 'only the last 4 elements of a row are not zero, so even an f16 sum shows a lost one',
      draw: ({ cols }) =>
        withX(elements((index, stream) => (index % cols < cols - 4 ? 0 : stream.uniform(index, 1, 2)))),
    },
    wide_range: { about: 'sizes from 2⁻¹² to 2¹²', draw: () => withX(wideRange(-12, 12)) },
  };
}

export const NORM_CASES: EdgeCase<NormParams>[] = [
  { why: 'one element', rows: 1, cols: 1 },
  ...each({ why: 'columns around a tile', rows: 2, cols: [3, 6, 7, 31, 33, 63, 64, 255, 257, 1023, 1040] }),
  ...each({ why: 'one token of a real width', rows: 1, cols: [128, 256, 1024, 4096] }),
  ...each({ why: 'rows past a tile', rows: [9, 65], cols: 32 }),
  { why: 'eps decides', input: 'tiny' },
  { why: 'another eps decides', eps: 1e-5, cols: 8, input: 'tiny' },
  { why: 'a large eps decides', eps: 0.01, input: 'tiny' },
  { why: 'no eps at all', eps: 0 },
  { why: 'only eps keeps a zero row finite', input: 'zeros' },
  { why: 'a square past the largest f16', cols: 128, input: 'outlier' },
  { why: 'a sum past the largest f16', rows: 1, cols: 2048, input: 'constant' },
  { why: 'small elements beside large ones', input: 'wide_range' },
  { why: 'the end of a long row counts', rows: 2, cols: 1031, input: 'last_few' },
  { why: 'more than 8,192 columns', rows: 1, cols: 8200 },
  { why: 'more than 65,535 rows', rows: 65_537, cols: 2 },
  { why: 'a prompt of a real width', level: 'full', rows: 257, cols: 4096 },
  { why: 'every head of a long prompt', level: 'full', rows: 65_600, cols: 64 },
];
