import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
} from '@opdiff/harness/spec';
import { CONVENTIONS, choice, FormulaSpec, size, uniform, wideRange } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { extremes } from './pointwise.ts';

export class Elementwise extends FormulaSpec {
  readonly name = 'elementwise';
  readonly params = {
    rows: size('rows', { default: 3, drawUpTo: 40, typical: [1] }),
    cols: size('elements of a row', { default: 65, drawUpTo: 1100, typical: [128, 1024] }),
    operation: choice('a + b, a · b or a · σ(b)', ['add', 'multiply', 'gate']),
    broadcast: choice('b is as large as a, one row for all rows, or one column for all columns', [
      'none',
      'row',
      'column',
    ]),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    a: ['rows', 'cols'],
    b: ({ rows, cols, broadcast }: FormulaParams<Elementwise>) => ({
      rows: broadcast === 'row' ? 1 : rows,
      cols: broadcast === 'column' ? 1 : cols,
    }),
  };

  compute({ a, b }: FormulaInputs<Elementwise>, { operation }: FormulaParams<Elementwise>): FormulaTensor {
    return operation === 'add' ? a.add(b) : a.mul(operation === 'gate' ? b.sigmoid() : b);
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: PROMPT, cols: 1024 }] };

  override readonly families: Record<string, FormulaFamily<Elementwise>> = {
    uniform: { about: 'a in ±2 and b in ±4', draw: () => ({ a: uniform(-2, 2), b: uniform(-4, 4) }) },
    wide_range: { about: 'sizes from 2⁻¹² to 2⁷', draw: () => ({ a: wideRange(-12, 7), b: wideRange(-12, 7) }) },
    extremes: {
      about: 'values of b at which an exponential overflows',
      draw: () => ({ a: uniform(-2, 2), b: extremes }),
    },
    magnified: {
      about: 'the same, and values of a near 1,000: a nearly closed gate still gives a normal f16',
      draw: () => ({ a: uniform(512, 1024), b: extremes }),
    },
  };

  override readonly cases: FormulaCase<Elementwise>[] = [
    { why: 'one element', rows: 1, cols: 1 },
    ...each({ why: 'columns around a tile', rows: 1, cols: [3, 63, 64, 257, 1024, 1040] }),
    ...each({
      why: 'each operation, with each broadcast',
      rows: 5,
      cols: 7,
      operation: this.params.operation.values,
      broadcast: this.params.broadcast.values,
    }),
    { why: 'a square hides no mix-up of the axes', rows: 6, cols: 6, broadcast: 'column' },
    { why: 'a bias on a real width', rows: 3, cols: 1024, broadcast: 'row' },
    { why: 'a gate for each head', rows: 8, cols: 256, operation: 'gate', broadcast: 'column' },
    { why: 'small elements beside large ones', input: 'wide_range' },
    { why: 'exponentials overflow', operation: 'gate', input: 'extremes' },
    { why: 'a small gate counts', operation: 'gate', input: 'magnified', level: 'narrow' },
    { why: 'more than 8,192 columns', rows: 2, cols: 8200, broadcast: 'row' },
    { why: 'more than 65,535 rows', rows: 65_537, cols: 2, operation: 'multiply', broadcast: 'column' },
    { why: 'more than 65,535 workgroups of 64', level: 'full', rows: 1025, cols: 4096 },
    { why: 'indices past 2²⁴, divided by an odd width', level: 'full', rows: 2_400_000, cols: 7, broadcast: 'row' },
  ];

  override readonly faults: FormulaFault<Elementwise>[] = [
    {
      name: 'column-as-row',
      class: 'strides',
      looksLike: 'a column of b is repeated as if it were a row',
      compute: ({ a, b }, params) => {
        if (params.broadcast !== 'column') return undefined;
        const { rows, cols } = params;
        return this.compute({ a, b: b.expand(cols, rows, 1).reshape(rows, cols) }, params);
      },
    },
    {
      name: 'broadcast-ignored',
      class: 'strides',
      looksLike: 'b is read as if it were as large as a',
      outputs: ({ params: { rows, cols, broadcast }, memory, reference }) => {
        if (broadcast === 'none') return undefined;
        const b = { dtype: 'f64', shape: [rows, cols], data: memory('b', 0, rows * cols) } as const;
        return reference({ inputs: { b }, params: { broadcast: 'none' } });
      },
    },
  ];
}

export const ELEMENTWISE = new Elementwise();
