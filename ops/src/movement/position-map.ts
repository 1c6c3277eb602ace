import type { InputsOf, OperandTable, OutputsOf, ParamsOf } from '@opdiff/harness/spec';
import { choice, exact, OpSpec, size } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';

const params = {
  tokens: size('tokens', { default: 9, drawUpTo: 300, typical: [1] }),
  cache_len: size('the position of the first token', { default: 5, min: 0, drawUpTo: 5000, varying: true }),
  mapping: choice('what each position maps to', ['position', 'ring', 'block_start', 'closed_count', 'closed_entry']),
  period: size('positions in the ring or in a block', { default: 4, drawUpTo: 130, typical: [4, 128] }),
  base: size('the index of the first ring slot or entry', { default: 0, min: 0, drawUpTo: 200 }),
};
type Params = ParamsOf<typeof params>;

const operands = {
  y: { access: 'write', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

const MAPPINGS: Readonly<Record<Params['mapping'], (position: number, params: Params) => number>> = {
  position: (p) => p,
  ring: (p, { period, base }) => base + (p % period),
  block_start: (p, { period }) => p - (p % period),
  closed_count: (p, { period }) => Math.floor((p + 1) / period),
  closed_entry: (p, { period, base }) => ((p + 1) % period === 0 ? base + Math.floor(p / period) : -1),
};

const ALL_MAPPINGS = params.mapping.values;
const LARGEST_I32 = 2 ** 31 - 1;

export class PositionMap extends OpSpec<typeof params, Operands> {
  readonly name = 'position_map';
  readonly formula =
    'with p = cache_len + t, y[t] = position: p; ring: base + p % period; block_start: p − p % period; ' +
    'closed_count: ⌊(p + 1) / period⌋; closed_entry: base + ⌊p / period⌋ if p ends a block, else −1';
  readonly bound = 'exact';
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = { none: { about: 'no inputs', draw: () => ({}) } };

  readonly cases: Spec['cases'] = [
    ...ALL_MAPPINGS.flatMap((mapping) => [
      { why: 'from position 0 through several periods', mapping, tokens: 13, cache_len: 0, base: 3 },
      { why: 'a decode step that ends a block', mapping, tokens: 1, cache_len: 255, period: 128, base: 128 },
      { why: 'a float quotient is off at 91 / 7', mapping, tokens: 65, cache_len: 60, period: 7, base: 2 },
      { why: 'a long context', mapping, tokens: 257, cache_len: 1_048_500, period: 6, base: 1 },
    ]),
    { why: 'every position ends a block', mapping: 'closed_entry', period: 1 },
    { why: 'a decode step that ends no block', mapping: 'closed_entry', tokens: 1, cache_len: 4 },
    { why: 'past 8,192 texels, and more tokens than one dispatch has workgroups', mapping: 'ring', tokens: 65_537 },
  ];

  override readonly faults: Spec['faults'] = [
    {
      name: 'past-forgotten',
      class: 'window',
      looksLike: 'cache_len is ignored: positions start at 0',
      outputs: ({ reference }) => reference({ params: { cache_len: 0 } }),
    },
    {
      name: 'base-ignored',
      class: 'param ignored',
      looksLike: 'base is not added',
      outputs: ({ reference }) => reference({ params: { base: 0 } }),
    },
    {
      name: 'block-closed-late',
      class: 'window',
      looksLike: 'a block counts as closed one position after its last',
      outputs: ({ params: { mapping, cache_len }, reference }) =>
        mapping === 'closed_count' && cache_len > 0 ? reference({ params: { cache_len: cache_len - 1 } }) : undefined,
    },
  ];

  override readonly workload: Spec['workload'] = { shapes: [{ tokens: PROMPT }] };

  override honestVariants = async () => [(await import('./gathers.honest.ts')).positions];

  override problem({ cache_len, tokens, base }: Params): string | undefined {
    return base + cache_len + tokens > LARGEST_I32
      ? 'base + cache_len + tokens does not fit an i32: lower them'
      : undefined;
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'period') return { mapping: 'ring', cache_len: 2 * value - 4 };
    return size === 'base' ? { mapping: 'ring' } : {};
  }

  reference(_inputs: InputsOf<Operands>, params: Params): OutputsOf<Operands> {
    const map = MAPPINGS[params.mapping];
    return { y: exact(Float64Array.from({ length: params.tokens }, (_, t) => map(params.cache_len + t, params))) };
  }
}

export const POSITION_MAP = new PositionMap();
