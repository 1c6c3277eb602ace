import type { InputsOf, OperandTable, OutputsOf, ParamsOf, Source, Stream } from '@opdiff/harness/spec';
import {
  CONVENTIONS,
  constant,
  elements,
  OpSpec,
  size,
  takesNegativeIndices,
  UNUSED,
  valuesOf,
} from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { withChanged } from '../fault-tools.ts';
import { EXACT, NEW_VALUES, OLD_VALUES, POISON, withRows } from './moved.ts';

const params = {
  rows: size('rows to place', { default: 5, drawUpTo: 40, typical: [1] }),
  cols: size('elements of a row', { default: 64, drawUpTo: 520, typical: [128, 512] }),
  capacity: size('rows of the cache', { default: ({ rows }) => rows + 3, drawUpTo: 140 }),
  cache_type: CONVENTIONS.cache_type,
  act_type: CONVENTIONS.act_type,
  negative_indices: CONVENTIONS.negative_indices,
  strided: CONVENTIONS.strided,
};
type Params = ParamsOf<typeof params>;

const operands = {
  x: { access: 'read', type: 'act_type', shape: ({ rows, cols }) => ({ rows, cols }), padded: true },
  targets: { access: 'read', type: 'i32', shape: ({ rows }) => ({ rows }) },
  cache: { access: 'update', type: 'cache_type', shape: ({ capacity, cols }) => ({ capacity, cols }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

/** Rows with no target hold poison. */
function drawWithGaps(
  { rows, cols, capacity, negative_indices }: Params,
  stream: Stream,
): Record<'x' | 'targets' | 'cache', Source | Int32Array> {
  const order = stream.permutation(capacity);
  const targets = Int32Array.from({ length: rows }, (_, row) =>
    negative_indices && row % 3 === 1 ? -1 : (order[row] ?? -1),
  );
  const x = elements((i, own) => (targets[Math.floor(i / cols)] < 0 ? UNUSED : own.uniform(i, 1, 2)));
  return { x, targets, cache: OLD_VALUES };
}

export class ScatterRows extends OpSpec<typeof params, Operands> {
  readonly name = 'scatter_rows';
  readonly formula = 'cache[targets[r]] = x[r]; targets are distinct, and −1 is none';
  readonly bound = EXACT;
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    shuffled: {
      about: 'targets out of order',
      draw({ capacity }, stream) {
        const order = stream.permutation(capacity);
        return { x: NEW_VALUES, cache: OLD_VALUES, targets: elements((row) => order[row] ?? -1) };
      },
    },
    wrapping: {
      about: 'consecutive targets that wrap from the last row to row 0',
      draw: ({ capacity }) => ({
        x: NEW_VALUES,
        cache: OLD_VALUES,
        targets: elements((row) => (row < capacity ? (capacity - 1 + row) % capacity : -1)),
      }),
    },
    gaps: { about: 'every third target is −1 if the kernel takes that, and its row holds poison', draw: drawWithGaps },
    no_targets: {
      about: 'every target is −1',
      suits: takesNegativeIndices,
      draw: () => ({ x: NEW_VALUES, cache: OLD_VALUES, targets: constant(-1) }),
    },
    last_rows: {
      about: 'targets from the last row down, in a cache that holds poison',
      draw: ({ capacity }) => ({
        x: NEW_VALUES,
        cache: POISON,
        targets: elements((row) => Math.max(capacity - 1 - row, -1)),
      }),
    },
  };

  readonly cases: Spec['cases'] = [
    { why: 'one element', rows: 1, cols: 1, capacity: 1 },
    ...each({ why: 'around a tile; 16-bit rows that share a word', cols: [3, 7, 63, 65, 257] }),
    { why: 'every row is replaced', rows: 9, capacity: 9, cols: 6 },
    { why: 'a ring wraps', rows: 4, capacity: 7, input: 'wrapping' },
    { why: 'a decode step', rows: 1, cols: 512, capacity: 16, input: 'wrapping' },
    { why: '−1 in the middle', rows: 7, capacity: 30, cols: 8, input: 'gaps' },
    { why: 'masking by a product with 0 lets NaN through', rows: 7, cols: 8, input: 'gaps', poison: 'nan' },
    { why: 'what is overwritten must not matter', input: 'last_rows', poison: 'nan' },
    { why: 'more rows than the cache holds', rows: 12, capacity: 3, cols: 8, input: 'gaps' },
    { why: 'a decode step that closes no block', rows: 1, input: 'no_targets' },
    { why: 'a loop past 1,000 rounds', rows: 1025, cols: 1 },
    { why: 'a row past 8,192 texels', rows: 2, capacity: 3, cols: 8193 },
    { why: 'targets past 16 bits', rows: 3, capacity: 65_539, cols: 1, input: 'wrapping' },
    { why: 'a prompt into a long context', rows: 512, capacity: 4224, cols: 512, input: 'gaps', level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    {
      name: 'none-clamped',
      class: 'unused slots',
      looksLike: 'a target of −1 is clamped to row 0',
      outputs: withChanged('targets', (target) => Math.max(target, 0)),
    },
    {
      name: 'none-wrapped',
      class: 'unused slots',
      looksLike: 'a target of −1 goes to the last row',
      outputs: withChanged('targets', (target, _, { capacity }) => (target < 0 ? capacity - 1 : target)),
    },
    {
      name: 'row-zero-skipped',
      class: 'unused slots',
      looksLike: 'a target of 0 is skipped like −1',
      outputs: withChanged('targets', (target) => target || -1),
    },
    {
      name: 'targets-ignored',
      class: 'index arithmetic',
      looksLike: 'row r goes to row r, whatever its target',
      outputs: withChanged('targets', (target, row) => (target < 0 ? -1 : row)),
    },
  ];

  override readonly workload: Spec['workload'] = {
    shapes: [{ rows: PROMPT, cols: 512, capacity: 2 * PROMPT }],
    shares: ({ rows, capacity }) => ({ cache: Math.min(1, rows / capacity) }),
  };

  override honestVariants = async () => [(await import('./gathers.honest.ts')).scatter];

  override problem({ rows, capacity, negative_indices }: Params): string | undefined {
    if (negative_indices || capacity >= rows) return undefined;
    return `capacity (${capacity}) must be at least rows (${rows}), because no target is −1 and all are distinct`;
  }

  override repair(params: Params): Partial<Params> {
    return this.problem(params) ? { capacity: params.rows } : {};
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'rows') return { capacity: value + 3 };
    return size === 'capacity' ? { input: 'last_rows' } : {};
  }

  reference(inputs: InputsOf<Operands>): OutputsOf<Operands> {
    const targets = valuesOf(inputs.targets);
    return { cache: withRows(inputs.cache, inputs.x, (row) => targets[row]) };
  }
}

export const SCATTER_ROWS = new ScatterRows();
