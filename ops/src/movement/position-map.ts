import { exact } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { choice, type ParamsOf, size } from '@opdiff/harness/params';

const params = {
  tokens: size('tokens', { default: 9, drawUpTo: 300, typical: [1] }),
  cache_len: size('the position of the first token', { default: 5, min: 0, drawUpTo: 5000, varying: true }),
  mapping: choice('what each position maps to', ['position', 'ring', 'block_start', 'closed_count', 'closed_entry']),
  period: size('positions in the ring or in a block', { default: 4, drawUpTo: 130, typical: [4, 128] }),
  base: size('the index of the first ring slot or entry', { default: 0, min: 0, drawUpTo: 200 }),
};
export type Params = ParamsOf<typeof params>;

const operands = {
  y: { access: 'write', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

const MAPPINGS: Readonly<Record<Params['mapping'], (position: number, params: Params) => number>> = {
  position: (p) => p,
  ring: (p, { period, base }) => base + (p % period),
  block_start: (p, { period }) => p - (p % period),
  closed_count: (p, { period }) => Math.floor((p + 1) / period),
  closed_entry: (p, { period, base }) => ((p + 1) % period === 0 ? base + Math.floor(p / period) : -1),
};

export class PositionMap extends OpSpec<typeof params, Operands> {
  readonly name = 'position_map';
  readonly formula =
    'with p = cache_len + t, y[t] = position: p; ring: base + p % period; block_start: p − p % period; ' +
    'closed_count: ⌊(p + 1) / period⌋; closed_entry: base + ⌊p / period⌋ if p ends a block, else −1';
  readonly bound = 'exact';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = { none: { about: 'no inputs', draw: () => ({}) } };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  reference(_inputs: InputsOf<Operands>, params: Params): OutputsOf<Operands> {
    const map = MAPPINGS[params.mapping];
    return { y: exact(Float64Array.from({ length: params.tokens }, (_, t) => map(params.cache_len + t, params))) };
  }
}
