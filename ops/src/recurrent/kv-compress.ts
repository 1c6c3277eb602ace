import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaTensor,
  ParamsOf,
  Source,
  Stream,
} from '@opdiff/harness/spec';
import {
  arange,
  CONVENTIONS,
  constant,
  dot,
  EXP_OVERFLOW,
  elements,
  FormulaSpec,
  flag,
  isOddlyPlaced,
  isSwept,
  mapValues,
  size,
  UNUSED,
  uniform,
  valuesOf,
} from '@opdiff/harness/spec';
import { inTiles } from '../attention/attend.ts';
import { each } from '../each.ts';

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
  strided: CONVENTIONS.strided,
};
type Params = ParamsOf<typeof params>;
type Inputs = FormulaInputs<KvCompress>;

const halvesOf = ({ overlap }: Params): number => (overlap ? 2 : 1);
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
  const tile = (first: number, count: number): FormulaTensor => {
    const end = positions.narrow(0, first, count).add(1).unsqueeze(1);
    const closes = end.remainder(p.rate).eq(0);
    const position = end.sub(halves * p.rate).add(slot);
    const rows = position.remainder(rules.ring);
    const isPooled = rules.isPooled(position, block).mul(closes).unsqueeze(1);
    const scores = read(logits, rows).add(biases).where(isPooled, -Infinity);
    return dot(scores.softmax(-1), read(values, rows)).where(closes, 0);
  };
  return inTiles(p.tokens, tile, halves * p.rate * p.width).reshape({ tokens: p.tokens, width: p.width });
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

  override readonly families: Record<string, FormulaFamily<KvCompress>> = FAMILIES;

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
      ...each({ why: 'a wrong scale shows', width: 8, input: ['lone', 'exact_scores'], overlap }),
      ...each({
        why: 'masks and the first maximum must be below every logit',
        input: ['below_masks', 'far_below'],
        overlap,
      }),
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

const SLOTS_SWEPT = 4;
/** A logit that leaves nothing of its exponential. */
const WEIGHTLESS = -1024;

/**
 * Even tokens close a block: a later one first, then block 0, which has none before it, then any up to about a million
 * positions. Odd tokens stand anywhere in a block.
 */
function drawPositions({ tokens, rate }: Params, stream: Stream): Int32Array {
  return Int32Array.from({ length: tokens }, (_, token) => {
    const lastBlock = token < 4 ? 9 : Math.floor(2 ** 20 / rate);
    const block = token === 2 ? 0 : stream.integer(2 * token, 1, Math.max(lastBlock, 1));
    return block * rate + (token % 2 === 0 ? rate - 1 : stream.integer(2 * token + 1, 0, rate - 1));
  });
}

/** The rows of `width` channels that a position pools. */
function pooledRows(last: number, p: Params): number[] {
  const halves = halvesOf(p);
  if ((last + 1) % p.rate !== 0) return [];
  return Array.from(
    { length: Math.min(halves * p.rate, last + 1) },
    (_, age) => ((last - age) % p.ring) * halves + (age < p.rate ? halves - 1 : 0),
  );
}

/** Whatever no token pools holds poison. */
function family(about: string, low: number, high: number): FormulaFamily<KvCompress> {
  return {
    about,
    draw: (p, shared) => {
      const positions = drawPositions(p, shared);
      const used = new Set(Array.from(positions).flatMap((position) => pooledRows(position, p)));
      const whereUsed = (least: number, most: number): Source =>
        elements((index, stream) =>
          used.has(Math.floor(index / p.width)) ? stream.uniform(index, least, most) : UNUSED,
        );
      return { values: whereUsed(-2, 2), logits: whereUsed(low, high), ape: uniform(-1, 1), positions };
    },
  };
}

/** Where a pooled element lies: how many positions before the token's own, out of how many, and in which channel. */
type Slot = { readonly age: number; readonly slots: number; readonly channel: number };

/** The end of a block that holds the ring's last row, and has a block before it. */
const atRingEnd = ({ ring, rate }: Params): number => Math.ceil((2 * ring) / rate) * rate - 1;
const inFirstBlock = ({ rate }: Params): number => rate - 1;

/** Every token closes the same block. No format rounds these numbers, and whatever is not pooled holds poison. */
function probe(
  about: string,
  positionOf: (p: Params) => number,
  logitAt: (slot: Slot) => number,
  valueAt: (slot: Slot) => number,
): FormulaFamily<KvCompress> {
  return {
    about,
    draw: (p) => {
      const ages = new Map(pooledRows(positionOf(p), p).map((row, age) => [row, age]));
      const wherePooled = (at: (slot: Slot) => number): Source =>
        elements((index) => {
          const age = ages.get(Math.floor(index / p.width));
          return age === undefined ? UNUSED : at({ age, slots: ages.size, channel: index % p.width });
        });
      const positions = constant(positionOf(p));
      return { values: wherePooled(valueAt), logits: wherePooled(logitAt), ape: constant(0), positions };
    },
  };
}

/** The values of a channel's live slots take turns, so that none is their mean. Just below a power of two, an ulp is least. */
function sweep(about: string, terms: number): FormulaFamily<KvCompress> {
  return probe(
    about,
    atRingEnd,
    ({ age, slots, channel }) => (isSwept(slots - 1 - age, slots, channel, terms) ? 0 : WEIGHTLESS),
    ({ age, slots }) => 1.9375 * 4 ** (Math.floor(age / Math.ceil(slots / terms)) % 2),
  );
}

/** The first block has masked slots under overlap, which a finite mask would let win. */
function farBelow(about: string, level: number): FormulaFamily<KvCompress> {
  return probe(
    about,
    inFirstBlock,
    ({ age, slots, channel }) => (age === channel % slots ? -level / 2 : -level),
    ({ age }) => (isOddlyPlaced(age) ? -2 : 1),
  );
}

const FAMILIES: Record<string, FormulaFamily<KvCompress>> = {
  uniform: family('logits in ±3', -3, 3),
  large: family('logits at which an exponential overflows', 90, 96),
  negative: family('logits at which every exponential underflows', -116, -110),
  sweep: sweep(`each channel pools ${SLOTS_SWEPT} positions alike, and the channels together pool all`, SLOTS_SWEPT),
  lone: sweep('each channel pools one position', 1),
  exact_scores: probe(
    'the newest position has a logit of 0 and no value, and the one before it a logit from −1 to −8',
    atRingEnd,
    ({ age, channel }) => [0, -(2 ** (3 - (channel % 4)))][age] ?? WEIGHTLESS,
    ({ age }) => Number(age > 0),
  ),
  below_masks: farBelow('logits of −2¹⁵, and one of half that size in each channel', 2 ** 15),
  far_below: { ...farBelow('logits of −2⁴⁰, and one of half that size in each channel', 2 ** 40), pastF16: true },
};

function withOverlap(changes: Partial<Rules>): (inputs: Inputs, p: Params) => FormulaTensor | undefined {
  return (inputs, p) => (p.overlap ? pool(inputs, p, changes) : undefined);
}

function sweepOf(rate: number, overlap: boolean): FormulaCase<KvCompress> {
  const slots = overlap ? 2 * rate : rate;
  const sizes = { tokens: 1, rate, width: Math.ceil(slots / SLOTS_SWEPT), ring: slots + 1 };
  return { why: 'every position decides an output', ...sizes, overlap, input: 'sweep' };
}

export const KV_COMPRESS = new KvCompress();
