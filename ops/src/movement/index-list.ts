import { exact } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { flag, type ParamsOf, size } from '@opdiff/harness/params';
import { elements, integers } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';

const params = {
  tokens: size('tokens', { default: 9, drawUpTo: 70, typical: [1] }),
  window: size('latest positions that a token sees', { default: 4, drawUpTo: 130, typical: [128] }),
  ring: size('rows that hold the latest positions', { default: ({ window }) => window + 3, drawUpTo: 200 }),
  entries: size('slots for compressed entries', { default: 5, min: 0, drawUpTo: 70, typical: [512] }),
  rate: size('positions in a compressed entry', { default: 4, drawUpTo: 130, typical: [4, 128] }),
  has_selected: flag('an indexer has chosen the entries', false),
};
export type Params = ParamsOf<typeof params>;

const operands = {
  positions: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  selected: {
    access: 'read',
    type: 'i32',
    shape: ({ tokens, entries }) => ({ tokens, entries }),
    present: ({ has_selected }) => has_selected,
  },
  indices: {
    access: 'write',
    type: 'i32',
    shape: ({ tokens, window, entries }) => ({ tokens, slots: window + entries }),
  },
} satisfies OperandTable<Params>;
export type Operands = typeof operands;

export class IndexList extends OpSpec<typeof params, Operands> {
  readonly name = 'index_list';
  readonly formula =
    'with p = positions[t], slot j < window is s % ring for s = p − window + 1 + j; slot window + e is ' +
    'ring + selected[t, e], or without selected ring + e if e < ⌊(p + 1) / rate⌋; a slot with nothing in it is −1';
  readonly bound = 'exact';
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    early: {
      about: 'positions from 0 on',
      draw: ({ entries }) => ({ positions: elements((t) => t), selected: integers(-1, 2 * entries) }),
    },
  };

  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }];

  override problem({ has_selected, entries }: Params): string | undefined {
    return has_selected && entries === 0 ? 'has_selected needs entries of 1 or more' : undefined;
  }

  override repair({ has_selected, entries }: Params): Partial<Params> {
    return has_selected && entries === 0 ? { entries: 1 } : {};
  }

  reference(inputs: InputsOf<Operands>, { tokens, window, ring, entries, rate }: Params): OutputsOf<Operands> {
    const selected = inputs.selected && valuesOf(inputs.selected);
    const indices = new Float64Array(tokens * (window + entries)).fill(-1);
    valuesOf(inputs.positions).forEach((position, t) => {
      const list = indices.subarray(t * (window + entries));
      for (let j = 0; j < window; j++) {
        const seen = position - window + 1 + j;
        if (seen >= 0) list[j] = seen % ring;
      }
      const closed = Math.floor((position + 1) / rate);
      for (let e = 0; e < entries; e++) {
        const entry = selected?.[t * entries + e] ?? (e < closed ? e : -1);
        if (entry >= 0) list[window + e] = ring + entry;
      }
    });
    return { indices: exact(indices) };
  }
}
