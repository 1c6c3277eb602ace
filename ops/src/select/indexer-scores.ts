import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Source,
  Stream,
} from '@opdiff/harness/spec';
import {
  arange,
  CONVENTIONS,
  constant,
  elements,
  FormulaSpec,
  isSwept,
  real,
  size,
  tabulate,
  turnOf,
  UNUSED,
  uniform,
} from '@opdiff/harness/spec';
import { CONTEXT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { drawLengths } from './score-rows.ts';

type Inputs = FormulaInputs<IndexerScores>;
type Params = FormulaParams<IndexerScores>;

export class IndexerScores extends FormulaSpec {
  readonly name = 'indexer_scores';
  readonly params = {
    tokens: size('queries', { default: 3, drawUpTo: 9, typical: [1] }),
    heads: size('heads of the indexer', { default: 4, drawUpTo: 17, typical: [64] }),
    head_dim: size('elements in a head', { default: 16, drawUpTo: 140, typical: [128] }),
    entries: size('rows of keys', { default: 9, drawUpTo: 300 }),
    scale: real('multiplies each score', {
      default: ({ heads, head_dim }) => 1 / Math.sqrt(heads * head_dim),
      draws: [1, 0.37],
      range: 'positive',
    }),
    act_type: CONVENTIONS.act_type,
    cache_type: CONVENTIONS.cache_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    q: ['tokens', 'heads', 'head_dim'],
    keys: { shape: ['entries', 'head_dim'], type: 'cache_type' },
    weights: ['tokens', 'heads'],
    lengths: { shape: ['tokens'], type: 'i32' },
  } as const;
  override readonly outputTypes = { scores: 'f32' } as const;

  compute({ q, keys, weights, lengths }: Inputs, { entries, scale }: Params): { scores: FormulaTensor } {
    const matches = q.matmul(keys.transpose(0, 1)).relu();
    const scores = weights.unsqueeze(1).matmul(matches).squeeze(1).mul(scale);
    return { scores: scores.where(arange(entries).lt(lengths.unsqueeze(-1)), 0) };
  }

  override readonly formula =
    'scores[t, e] = scale · Σₕ weights[t, h] · max(0, q[t, h]·keys[e]) for e < lengths[t], else 0';
  override readonly derives = ['variants'] as const;

  override readonly families: Record<string, FormulaFamily<IndexerScores>> = {
    uniform: family('values in ±1', (index, stream) => stream.uniform(index, -1, 1)),
    positive: family('values in 0 to 1, so that every head counts', (index, stream) => stream.unit(index)),
    sweep: sweep(`each sum has ${TERMS_SWEPT} terms of 1, and the sums together cover every place`, TERMS_SWEPT),
    lone: sweep('each sum has one term, of 1', 1),
  };

  override readonly cases: FormulaCase<IndexerScores>[] = [
    { why: 'one product', tokens: 1, heads: 1, head_dim: 1, entries: 1, input: 'positive' },
    { why: 'lengths that are partial, whole and zero', tokens: 5 },
    { why: 'one query, with poison past its length', tokens: 1, entries: 20 },
    { why: 'NaN past the length', tokens: 1, entries: 20, poison: 'nan' },
    ...each({ why: 'a head count that is no power of two', heads: [3, 7], head_dim: 6 }),
    ...each({ why: 'a head around a tile', head_dim: [31, 33, 65], input: 'positive' }),
    ...each({ why: 'entries around a tile', tokens: 2, heads: 2, head_dim: 8, entries: [63, 65, 257] }),
    { why: 'more heads than lanes', tokens: 2, heads: 65, head_dim: 4, input: 'positive' },
    { why: 'another scale', scale: 0.37 },
    ...[64, 128, 261, 1031, 4133].flatMap(sweepsOf),
    ...each({ why: 'a lone term shows a wrong scale', heads: [4, 3], input: 'lone' }),
    { why: "DeepSeek-V4's heads, decoding", tokens: 1, heads: 64, head_dim: 128, entries: 4 },
    { why: 'more entries than workgroups', tokens: 1, heads: 1, head_dim: 1, entries: 65537, input: 'positive' },
    { why: 'a length past 16 bits', tokens: 2, heads: 1, head_dim: 2, entries: 65_571, input: 'positive' },
    { why: 'DeepSeek-V4 at 8,192 tokens', tokens: 2, heads: 64, head_dim: 128, entries: 2048, level: 'full' },
  ];

  override readonly faults: FormulaFault<IndexerScores>[] = [
    {
      name: 'no-relu',
      class: 'formula',
      looksLike: 'negative dot products are not set to zero',
      compute: (inputs, p) => {
        // m = relu(m) − relu(−m)
        const negative = this.compute({ ...inputs, q: inputs.q.neg() }, p);
        return { scores: this.compute(inputs, p).scores.sub(negative.scores) };
      },
    },
    {
      name: 'relu-after-weights',
      class: 'formula',
      looksLike: 'the weights go into q, inside the max, although they may be negative',
      compute: ({ q, weights, ...rest }, p) =>
        this.compute({ ...rest, q: q.mul(weights.unsqueeze(-1)), weights: tabulate(weights.shape, () => 1) }, p),
    },
    {
      name: 'scale-without-heads',
      class: 'param ignored',
      looksLike: 'the scale is 1/√head_dim',
      compute: (inputs, p) => this.compute(inputs, { ...p, scale: 1 / Math.sqrt(p.head_dim) }),
    },
    {
      name: 'lengths-ignored',
      class: 'unused slots',
      looksLike: 'entries past the length are scored too',
      compute: (inputs, p) => this.compute({ ...inputs, lengths: inputs.lengths.maximum(p.entries) }, p),
    },
    {
      name: 'length-one-short',
      class: 'window',
      looksLike: 'the newest entry is left out',
      compute: (inputs, p) => this.compute({ ...inputs, lengths: inputs.lengths.sub(1) }, p),
    },
  ];

  override readonly workload = { shapes: [{ tokens: 1, heads: 64, head_dim: 128, entries: CONTEXT }] };

  /** In a thin case, a few negative products could leave nothing but zeros. */
  override alongside(): Partial<Params> {
    return { input: 'positive' };
  }
}

/** Keys that no query reaches hold poison. */
function family(about: string, valueAt: (index: number, stream: Stream) => number): FormulaFamily<IndexerScores> {
  return {
    about,
    independent: true,
    draw: ({ tokens, entries, head_dim }, shared) => {
      const lengths = drawLengths(tokens, entries, shared);
      const used = head_dim * lengths.reduce((longest, length) => Math.max(longest, length));
      const keys = elements((index, stream) => (index < used ? valueAt(index, stream) : UNUSED));
      return { q: elements(valueAt), keys, weights: uniform(-1, 1), lengths };
    },
  };
}

const TERMS_SWEPT = 8;

/** The weights of a token leave a few heads, and the key of an entry a few elements. Every length is whole. */
function sweep(about: string, terms: number): FormulaFamily<IndexerScores> {
  const swept = (length: number, firstRow: number): Source =>
    elements((index) => Number(isSwept(index % length, length, firstRow + Math.floor(index / length), terms)));
  return {
    about,
    cover: ({ tokens, heads }) => ({ length: heads, turns: Math.ceil(heads / terms / tokens) }),
    draw: (params) => ({
      q: constant(1),
      keys: swept(params.head_dim, 0),
      weights: swept(params.heads, turnOf(params) * params.tokens),
      lengths: constant(params.entries),
    }),
  };
}

function sweepsOf(length: number): FormulaCase<IndexerScores>[] {
  const rows = Math.ceil(length / TERMS_SWEPT);
  const exact = { input: 'sweep', scale: 1, ...(length > 1024 && { level: 'narrow' as const }) };
  return [
    { why: 'every head decides a score', tokens: rows, heads: length, head_dim: 1, entries: 1, ...exact },
    { why: 'every element decides a score', tokens: 1, heads: 1, head_dim: length, entries: rows, ...exact },
  ];
}

export const INDEXER_SCORES = new IndexerScores();
