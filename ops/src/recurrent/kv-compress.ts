import type {
  Arithmetic,
  EdgeCase,
  Family,
  InputsOf,
  OperandTable,
  OutputsOf,
  ParamsOf,
  Source,
  Stream,
  Workload,
} from '@opdiff/harness/spec';
import { CONVENTIONS, elements, flag, OpSpec, size, UNUSED, uniform } from '@opdiff/harness/spec';

import { kvCompressFaults } from './kv-compress.faults.ts';
import { pool, slotsOf } from './pooling.ts';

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
type Params = ParamsOf<typeof params>;

const halvesOf = ({ overlap }: Params): number => (overlap ? 2 : 1);
const ringShape = (p: Params): Record<string, number> => ({ ring: p.ring, channels: halvesOf(p) * p.width });

const operands = {
  values: { access: 'read', type: 'act_type', shape: ringShape },
  logits: { access: 'read', type: 'act_type', shape: ringShape },
  ape: { access: 'read', type: 'f32', shape: (p) => ({ rate: p.rate, channels: halvesOf(p) * p.width }) },
  positions: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, width }) => ({ tokens, width }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;

export type { Operands as KvCompressOperands, Params as KvCompressParams };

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

/** Whatever no token pools holds poison. */
function family(about: string, low: number, high: number): Family<Params, Operands> {
  return {
    about,
    draw: (p, shared) => {
      const positions = drawPositions(p, shared);
      const used = new Set(Array.from(positions).flatMap((position) => slotsOf(position, p).map(({ at }) => at)));
      const whereUsed = (least: number, most: number): Source =>
        elements((index, stream) =>
          used.has(index - (index % p.width)) ? stream.uniform(index, least, most) : UNUSED,
        );
      return { values: whereUsed(-2, 2), logits: whereUsed(low, high), ape: uniform(-1, 1), positions };
    },
  };
}

export class KvCompress extends OpSpec<typeof params, Operands> {
  readonly name = 'kv_compress';
  readonly formula =
    'where positions[t] closes a block, y[t, c] = Σₛ softmaxₛ(logits[s, c] + ape[s % rate, c]) · values[s, c] over its ' +
    'positions s, else 0; with overlap, over the second halves of this block and the first halves of the one before';
  readonly bound = "that of attention, with the rounding of logits + ape as the score's radius";
  readonly params = params;
  readonly operands = operands;

  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: family('logits in ±3', -3, 3),
    large: family('logits at which an exponential overflows', 90, 96),
    negative: family('logits at which every exponential underflows', -116, -110),
  };

  readonly cases: EdgeCase<Params>[] = [
    ...[false, true].flatMap((overlap) => [
      { why: 'closed blocks, open ones and the first', tokens: 6, overlap },
      { why: 'one token, with poison in the rest of the ring', tokens: 1, ring: 19, overlap },
      { why: 'NaN in the rest of the ring', tokens: 1, ring: 19, overlap, poison: 'nan' as const },
      { why: 'a block of one position', rate: 1, ring: 3, overlap },
      { why: 'a rate that is no power of two, in a ring that wraps mid-block', tokens: 7, rate: 7, ring: 17, overlap },
      { why: 'the smallest ring', ring: overlap ? 8 : 4, overlap },
      { why: 'channels past a tile', width: 65, overlap },
      { why: 'exponentials overflow', input: 'large', overlap },
    ]),
    { why: 'exponentials underflow', input: 'negative' },
    { why: 'channels past a workgroup', tokens: 1, rate: 2, width: 257 },
    { why: "DeepSeek-V4's indexer", tokens: 1, rate: 4, width: 128, ring: 8, overlap: true },
    { why: "DeepSeek-V4's long blocks", rate: 128, width: 8, ring: 130 },
    { why: 'over 1,000 rounds', tokens: 1, rate: 1025, width: 2, ring: 1030 },
    { why: "DeepSeek-V4's sparse layers", tokens: 64, width: 512, ring: 72, overlap: true, level: 'full' },
    { why: "DeepSeek-V4's heavily compressed layers", tokens: 4, rate: 128, width: 512, ring: 192, level: 'full' },
  ];

  override readonly faults = kvCompressFaults;

  override readonly workload: Workload<Params> = { shapes: [{ tokens: 1, rate: 128, width: 512, ring: 128 }] };

  override honestVariants = async () => (await import('./kv-compress.honest.ts')).kvCompressVariants;

  override problem(p: Params): string | undefined {
    const least = halvesOf(p) * p.rate;
    return p.ring < least ? `ring must be ${least} or more, to hold every position that is pooled` : undefined;
  }

  override repair(p: Params): Partial<Params> {
    const least = halvesOf(p) * p.rate;
    return p.ring < least ? { ring: least } : {};
  }

  override work(p: Params): number {
    return p.tokens * halvesOf(p) * p.rate * p.width;
  }

  reference(inputs: InputsOf<Operands>, p: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return { y: pool(inputs, p, arithmetic, (position) => slotsOf(position, p)) };
  }
}

export const KV_COMPRESS = new KvCompress();
