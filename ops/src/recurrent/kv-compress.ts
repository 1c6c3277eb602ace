import type { FormulaCase, FormulaFault, FormulaInputs, FormulaTensor, ParamsOf } from '@opdiff/harness/spec';
import {
  arange,
  CONVENTIONS,
  dot,
  EXP_OVERFLOW,
  FormulaSpec,
  flag,
  mapValues,
  size,
  valuesOf,
} from '@opdiff/harness/spec';
import { inTiles } from '../attention/attend.ts';
import { halvesOf, kvCompressFamilies, SLOTS_SWEPT } from './kv-compress.families.ts';

const params = {
  tokens: size('tokens', { default: 3, drawUpTo: 9, typical: [1] }),
  rate: size('positions in a block', { default: 4, drawUpTo: 40, typical: [4, 128] }),
  width: size('channels of an entry', { default: 6, drawUpTo: 140, typical: [128, 512] }),
  ring: size('rows of values and logits; position s lives in row s % ring', {
    default: ({ rate }) => 2 * rate + 1,
    drawUpTo: 100,
  }),
  overlap: flag('pool the first halves of the previous block with the second halves of this one', false),
  act_type: CONVENTIONS.act_type,
};
export type Params = ParamsOf<typeof params>;
type Inputs = FormulaInputs<KvCompress>;

const ringShape = (p: Params): Record<string, number> => ({ ring: p.ring, channels: halvesOf(p) * p.width });

/** What a known fault may change. Without overlap, there is only half 0. */
interface Rules {
  readonly ring: number;
  /** The half that is read of the block before, 0, and of this one, 1. */
  halfOf(block: FormulaTensor): FormulaTensor;
  isPooled(position: FormulaTensor, block: FormulaTensor): FormulaTensor;
}

function pool({ values, logits, ape, positions }: Inputs, p: Params, changes?: Partial<Rules>): FormulaTensor {
  const rules: Rules = { ring: p.ring, halfOf: (block) => block, isPooled: (position) => position.ge(0), ...changes };
  const halves = halvesOf(p);
  const slot = arange(halves * p.rate);
  const block = slot.floorDivide(p.rate);
  /** [...rows' leading axes, width, slots] */
  const read = (table: FormulaTensor, rows: FormulaTensor): FormulaTensor =>
    table
      .reshape(-1, p.width)
      .indexSelect(0, rows.mul(halves).add(rules.halfOf(block)))
      .transpose(-2, -1);
  const biases = read(ape, slot.remainder(p.rate));
  const y = inTiles(p.tokens, (first, count) => {
    const end = positions.narrow(0, first, count).add(1).unsqueeze(1);
    const closes = end.remainder(p.rate).eq(0);
    const position = end.sub(halves * p.rate).add(slot);
    const rows = position.remainder(rules.ring);
    const isPooled = rules.isPooled(position, block).mul(closes).unsqueeze(1);
    const scores = read(logits, rows).add(biases).where(isPooled, -Infinity);
    return dot(scores.softmax(-1), read(values, rows)).where(closes, 0);
  });
  return y.reshape({ tokens: p.tokens, width: p.width });
}

function withOverlap(changes: Partial<Rules>): (inputs: Inputs, p: Params) => FormulaTensor | undefined {
  return (inputs, p) => (p.overlap ? pool(inputs, p, changes) : undefined);
}

function sweepOf(rate: number, overlap: boolean): FormulaCase<KvCompress> {
  const slots = overlap ? 2 * rate : rate;
  const sizes = { tokens: 1, rate, width: Math.ceil(slots / SLOTS_SWEPT), ring: slots + 1 };
  return { why: 'every position decides an output', ...sizes, overlap, input: 'sweep' };
}

export class KvCompress extends FormulaSpec {
  readonly name = 'kv_compress';
  override readonly formula =
    'where positions[t] closes a block, y[t, c] = Σₛ softmaxₛ(logits[s, c] + ape[s % rate, c]) · values[s, c] over its ' +
    'positions s, else 0; with overlap, over the second halves of this block and the first halves of the one before';
  override readonly bound = "that of attention, with the rounding of logits + ape as the score's radius";
  readonly params = params;
  readonly inputs = {
    values: ringShape,
    logits: ringShape,
    ape: { shape: (p: Params) => ({ rate: p.rate, channels: halvesOf(p) * p.width }), type: 'f32' },
    positions: { shape: ['tokens'], type: 'i32' },
  } as const;
  override readonly outputShapes = { y: ['tokens', 'width'] };

  compute(inputs: Inputs, p: Params): FormulaTensor {
    return pool(inputs, p);
  }

  override readonly derives = ['variants'] as const;

  override readonly families = kvCompressFamilies;

  override readonly cases: FormulaCase<KvCompress>[] = [
    ...[false, true].flatMap((overlap) => [
      { why: 'closed blocks, open ones and the first', tokens: 6, overlap },
      { why: 'one token, with poison in the rest of the ring', tokens: 1, ring: 19, overlap },
      { why: 'NaN in the rest of the ring', tokens: 1, ring: 19, overlap, poison: 'nan' as const },
      { why: 'a block of one position', rate: 1, ring: 3, overlap },
      { why: 'a rate that is no power of two, in a ring that wraps mid-block', tokens: 7, rate: 7, ring: 17, overlap },
      { why: 'the smallest ring', ring: overlap ? 8 : 4, overlap },
      { why: 'channels past a tile', width: 65, overlap },
      { why: 'exponentials overflow', input: 'large', overlap },
      ...['lone', 'exact_scores'].map((input) => ({ why: 'a wrong scale shows', width: 8, input, overlap })),
      ...['below_masks', 'far_below'].map((input) => ({
        why: 'masks and the first maximum must be below every logit',
        input,
        overlap,
      })),
      ...[4, 128, 261].map((rate) => sweepOf(rate, overlap)),
    ]),
    { why: 'exponentials underflow', input: 'negative' },
    ...[1031, 4133].map((rate) => ({ ...sweepOf(rate, false), level: 'narrow' as const })),
    { why: 'channels past a workgroup', tokens: 1, rate: 2, width: 257 },
    { why: "DeepSeek-V4's indexer", tokens: 1, rate: 4, width: 128, ring: 8, overlap: true },
    { why: "DeepSeek-V4's long blocks", rate: 128, width: 8, ring: 130 },
    { why: 'over 1,000 rounds', tokens: 1, rate: 1025, width: 2, ring: 1030 },
    { why: "DeepSeek-V4's sparse layers", tokens: 64, width: 512, ring: 72, overlap: true, level: 'full' },
    { why: "DeepSeek-V4's heavily compressed layers", tokens: 4, rate: 128, width: 512, ring: 192, level: 'full' },
  ];

  override readonly faults: FormulaFault<KvCompress>[] = [
    {
      name: 'ape-ignored',
      class: 'param ignored',
      looksLike: 'ape is not added to the logits',
      compute: (inputs, p) => pool({ ...inputs, ape: inputs.ape.mul(0) }, p),
    },
    {
      name: 'open-blocks-pooled',
      class: 'unused slots',
      looksLike: 'a token that closes no block pools its block all the same',
      compute: ({ positions, ...inputs }, p) =>
        pool({ ...inputs, positions: positions.sub(positions.remainder(p.rate)).add(p.rate - 1) }, p),
    },
    {
      name: 'ring-wraps-by-block',
      class: 'recurrent state',
      looksLike: 'rows are s % rate (or s % (2·rate) with overlap), not s % ring',
      compute: (inputs, p) => pool(inputs, p, { ring: halvesOf(p) * p.rate }),
    },
    {
      name: 'halves-swapped',
      class: 'wiring',
      looksLike: 'this block gives its first halves, and the one before its second',
      compute: withOverlap({ halfOf: (block) => block.eq(0) }),
    },
    {
      name: 'previous-block-dropped',
      class: 'recurrent state',
      looksLike: 'with overlap, the block before is left out',
      compute: withOverlap({ isPooled: (_, block) => block.eq(1) }),
    },
    {
      name: 'first-block-wraps',
      class: 'window',
      looksLike: 'block 0 takes the end of the ring for the block before it',
      compute: withOverlap({ isPooled: (_, block) => block.ge(0) }),
    },
    {
      name: 'no-maximum',
      class: 'exponential overflow',
      looksLike: 'the largest logit is not subtracted before exp',
      outputs: ({ inputs, reference }) => {
        const logits = mapValues(inputs.logits, (logit) => (Math.abs(logit) > EXP_OVERFLOW ? Number.NaN : logit));
        return valuesOf(logits).some(Number.isNaN) ? reference({ inputs: { logits } }) : undefined;
      },
    },
  ];

  override readonly workload = { shapes: [{ tokens: 1, rate: 128, width: 512, ring: 128 }] };

  override honestVariants = async () => (await import('./kv-compress.honest.ts')).kvCompressVariants;

  override problem(p: Params): string | undefined {
    const least = halvesOf(p) * p.rate;
    return p.ring < least ? `ring must be ${least} or more, to hold every position that is pooled` : undefined;
  }

  override repair(p: Params): Partial<Params> {
    const least = halvesOf(p) * p.rate;
    return p.ring < least ? { ring: least } : {};
  }

  override alongside(size: string): Partial<Params> {
    if (size === 'tokens') return { rate: 2, width: 1, ring: 7 };
    return size === 'width' ? {} : { input: 'sweep' };
  }

  override work(p: Params): number {
    return p.tokens * halvesOf(p) * p.rate * p.width;
  }
}

export const KV_COMPRESS = new KvCompress();
