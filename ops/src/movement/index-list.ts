import type { Family, FaultOf, InputsOf, OperandTable, OutputsOf, ParamsOf, Source } from '@opdiff/harness/spec';
import { CONVENTIONS, elements, exact, flag, integers, OpSpec, size, valuesOf } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { withChanged, withResult } from '../fault-tools.ts';

const params = {
  tokens: size('tokens', { default: 9, drawUpTo: 70, typical: [1] }),
  window: size('latest positions that a token sees', { default: 4, drawUpTo: 130, typical: [128] }),
  ring: size('rows that hold the latest positions', { default: ({ window }) => window + 3, drawUpTo: 200 }),
  entries: size('slots for compressed entries', { default: 5, min: 0, drawUpTo: 70, typical: [512] }),
  rate: size('positions in a compressed entry', { default: 4, drawUpTo: 130, typical: [4, 128] }),
  has_selected: flag('an indexer has chosen the entries', false),
  negative_indices: CONVENTIONS.negative_indices,
  strided: CONVENTIONS.strided,
};
type Params = ParamsOf<typeof params>;

const operands = {
  positions: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  selected: {
    access: 'read',
    type: 'i32',
    shape: ({ tokens, entries }) => ({ tokens, entries }),
    present: ({ has_selected }) => has_selected,
    padded: true,
  },
  indices: {
    access: 'write',
    type: 'i32',
    shape: ({ tokens, window, entries }) => ({ tokens, slots: window + entries }),
    padded: true,
  },
} satisfies OperandTable<Params>;
type Operands = typeof operands;
type Spec = OpSpec<typeof params, Operands>;

function family(about: string, positions: (params: Params) => Source): Family<Params, Operands> {
  const selected = ({ entries, negative_indices }: Params): Source =>
    elements((i, stream) => (negative_indices && i % 4 === 1 ? -1 : stream.integer(i, 0, 2 * entries)));
  return { about, draw: (params) => ({ positions: positions(params), selected: selected(params) }) };
}

/** The right list, with the slots of its window or of its entries changed. */
function changedSlots(
  part: 'window' | 'entries',
  change: (index: number, params: Params) => number,
): FaultOf<Params, Operands>['outputs'] {
  return withResult('indices', (index, slot, params) => {
    const isInWindow = slot % (params.window + params.entries) < params.window;
    return isInWindow === (part === 'window') ? change(index, params) : index;
  });
}

export class IndexList extends OpSpec<typeof params, Operands> {
  readonly name = 'index_list';
  readonly formula =
    'with p = positions[t], slot j < window is s % ring for s = p − window + 1 + j; slot window + e is ' +
    'ring + selected[t, e], or without selected ring + e if e < ⌊(p + 1) / rate⌋; a slot with nothing in it is −1. ' +
    'negative_indices is about selected alone';
  readonly bound = 'exact';
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    early: family('positions from 0 on', () => elements((t) => t)),
    scattered: family('positions in any order, some beyond what the entries cover', ({ ring, entries, rate }) =>
      integers(0, 2 * (ring + entries * rate)),
    ),
    late: family('positions from 131,071 on', () => elements((t) => 131_071 + t)),
    edges: family('both sides of where the ring wraps, and of where the last entry closes', ({ ring, entries, rate }) =>
      elements((t) => Math.max(0, (t % 4 < 2 ? 2 * ring : entries * rate - 1) - (t % 2))),
    ),
  };

  readonly cases: Spec['cases'] = [
    { why: 'one slot', tokens: 1, window: 1, ring: 1, entries: 0 },
    { why: 'the window fills, the ring wraps and entries close', tokens: 30 },
    { why: 'a ring no longer than the window', tokens: 12, ring: 4 },
    { why: 'no entries', tokens: 12, entries: 0 },
    { why: 'every position closes an entry', rate: 1 },
    { why: 'a float quotient is off at 91 / 7', tokens: 100, window: 3, ring: 7, entries: 15, rate: 7 },
    ...[false, true].flatMap((has_selected) => [
      { why: 'positions out of order', has_selected, tokens: 17, input: 'scattered' },
      { why: 'around a tile', has_selected, tokens: 5, window: 33, entries: 32, input: 'scattered' },
      { why: "a model's decode step", has_selected, tokens: 1, window: 128, ring: 128, entries: 512, input: 'late' },
    ]),
    { why: 'selected entries are taken as they are, closed or not', has_selected: true },
    { why: 'selected has a stride of its own', has_selected: true, strided: true },
    { why: 'a list past 8,192 texels', tokens: 2, entries: 8193, input: 'late' },
    { why: 'more tokens than one dispatch has workgroups', tokens: 65_537, window: 1, entries: 1 },
    { why: "a model's prompt", tokens: 2048, window: 128, ring: 2175, entries: 512, level: 'full' },
  ];

  override readonly faults: Spec['faults'] = [
    {
      name: 'before-the-start-clamped',
      class: 'window',
      looksLike: 'window slots before position 0 hold 0 instead of −1',
      outputs: changedSlots('window', (index) => Math.max(index, 0)),
    },
    {
      name: 'entries-not-offset',
      class: 'index arithmetic',
      looksLike: 'entries are numbered from 0, not from the end of the ring',
      outputs: changedSlots('entries', (index, { ring }) => (index < 0 ? -1 : index - ring)),
    },
    {
      name: 'none-offset',
      class: 'unused slots',
      looksLike: 'ring is added to a −1 in selected',
      outputs: changedSlots('entries', (index, { ring, has_selected }) =>
        has_selected && index < 0 ? ring - 1 : index,
      ),
    },
    {
      name: 'window-for-ring',
      class: 'param ignored',
      looksLike: 'the ring is taken to be as long as the window',
      outputs: ({ params, reference }) => reference({ params: { ring: params.window } }),
    },
    {
      name: 'own-position-left-out',
      class: 'window',
      looksLike: 'the list is that of the position before',
      outputs: withChanged('positions', (p) => p - 1),
    },
    {
      name: 'stride-ignored',
      class: 'strides',
      looksLike: 'the width of selected is taken for its row stride',
      outputs: ({ params: { tokens, entries }, inputs: { selected }, memory, reference }) =>
        selected &&
        reference({
          inputs: { selected: { ...selected, dtype: 'f64', data: memory('selected', 0, tokens * entries) } },
        }),
    },
  ];

  override readonly workload: Spec['workload'] = { shapes: [{ tokens: PROMPT, window: 128, entries: 512, rate: 4 }] };

  override honestVariants = async () => [(await import('./gathers.honest.ts')).indexList];

  override problem({ has_selected, entries }: Params): string | undefined {
    return has_selected && entries === 0 ? 'has_selected needs entries of 1 or more' : undefined;
  }

  override repair({ has_selected, entries }: Params): Partial<Params> {
    return has_selected && entries === 0 ? { entries: 1 } : {};
  }

  override alongside(size: string, value: number): Partial<Params> {
    return size === 'tokens' ? {} : { tokens: 4, input: 'edges', ...(size === 'window' && { ring: value + 3 }) };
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

export const INDEX_LIST = new IndexList();
