/** What the three attentions share. They differ only in which cached rows a query sees. */
import { cat, FormulaSpec, type FormulaTensor, real, safeSoftmax, size } from '@opdiff/harness/spec';

export const ATTENTION_BOUND =
  'Σ p·expm1(e)·|v − y| + R(p·v) + |y|·(R(w)/Z + 14u + 8u·ln Z + 2u·|m|), where w = exp(s − m), Z = Σw, p = w/Z, R bounds a sum, ' +
  'and e = the radius of the score s + 2u·|s| + 8u·(1 + m − s + the rises of the running maximum m)';

export const HEAD_DIM = size('elements of a head', {
  default: 64,
  drawUpTo: 136,
  typical: [64, 80, 96, 128, 256, 512],
});

export const SCORE_SCALE = real('multiplies q·k', {
  default: ({ head_dim }) => 1 / Math.sqrt(head_dim),
  draws: [0.03125, 0.3, 1],
  range: 'positive',
});

/** What a tile of queries reads. An axis of size 1 is shared. */
export interface Seen {
  /** Both [tokens, kv_heads, keys, their width]. */
  readonly keys: FormulaTensor;
  readonly values: FormulaTensor;
  /** Both [tokens, 1, 1, keys]. */
  readonly visible: FormulaTensor;
  readonly mask?: FormulaTensor;
}

/** What is the same for all the queries of a call. */
interface Settings {
  readonly scale: number;
  readonly softcap?: number;
  /** What the codes of an FP8 cache are multiplied by. */
  readonly k_scale?: FormulaTensor;
  readonly v_scale?: FormulaTensor;
  readonly has_lse?: boolean;
}

/** One call of any attention. */
export interface Lookup extends Settings {
  /** [tokens, heads, head_dim] */
  readonly q: FormulaTensor;
  readonly sinks?: FormulaTensor;
  /** How many keys each query reads, where that does not grow with the tile. */
  readonly keysOfQuery?: number;
  seenBy(first: number, count: number): Seen;
}

/** The queries from `first` on, with the heads that share a kv head side by side. */
export interface Tile extends Seen, Settings {
  readonly first: number;
  /** [tokens, kv_heads, heads of a group, head_dim] */
  readonly q: FormulaTensor;
  /** [tokens, kv_heads, heads of a group, 1] */
  readonly sinks?: FormulaTensor;
}

export type Attended = { readonly y: FormulaTensor; readonly lse?: FormulaTensor };

/** The formula for one tile, or a known fault's. */
export type Method = (tile: Tile) => Attended;

/** A factor after a product may be moved into either side, so the bound allows for dequantized keys too. */
export function scaledScores({ q, keys, scale, k_scale }: Tile): FormulaTensor {
  const products = q.matmul(keys.transpose(-2, -1));
  return (k_scale ? products.mul(k_scale) : products).mul(scale);
}

/** With a reciprocal, a cap that is a power of two is seen to round nothing. */
export function capped(scores: FormulaTensor, softcap: number | undefined): FormulaTensor {
  if (softcap === undefined) return scores;
  const share = scores.mul(1 / softcap).tanh();
  return share.mul(softcap);
}

export function masked(scores: FormulaTensor, { mask, visible }: Seen): FormulaTensor {
  return (mask ? scores.add(mask) : scores).where(visible, -Infinity);
}

export function scoresOf(tile: Tile): FormulaTensor {
  return masked(capped(scaledScores(tile), tile.softcap), tile);
}

/** A sink is one more score, with no value. */
export function withSinks(scores: FormulaTensor, { sinks }: Tile): FormulaTensor {
  return sinks ? cat([scores, sinks], -1) : scores;
}

export function weightedValues(scores: FormulaTensor, { values, v_scale, mask, has_lse }: Tile): Attended {
  const weights = (mask ? safeSoftmax(scores) : scores.softmax(-1)).narrow(-1, 0, values.shape[2]);
  return { y: weights.matmul(v_scale ? values.mul(v_scale) : values), lse: has_lse ? scores.logsumexp(-1) : undefined };
}

export const attendTile: Method = (tile) => weightedValues(withSinks(scoresOf(tile), tile), tile);

const MIN_TILE = 32;
const MAX_TILES = 4096;
/** A smaller tile costs more to trace than to compute. */
const MIN_TILE_ELEMENTS = 2 ** 14;

type ForTile<Result> = (first: number, count: number) => Result;

/** A few tokens at a time, so that a long prompt never holds all its scores. The cap keeps its formula short. */
function eachTile<Result>(tokens: number, compute: ForTile<Result>, elementsOfToken: number): Result[] {
  const step = Math.max(MIN_TILE, Math.ceil(tokens / MAX_TILES), Math.floor(MIN_TILE_ELEMENTS / elementsOfToken));
  const firsts = Array.from({ length: Math.ceil(tokens / step) }, (_, tile) => tile * step);
  return firsts.map((first) => compute(first, Math.min(step, tokens - first)));
}

export function inTiles(tokens: number, compute: ForTile<FormulaTensor>, elementsOfToken = Infinity): FormulaTensor {
  return cat(eachTile(tokens, compute, elementsOfToken));
}

export function attend(
  { q, sinks, keysOfQuery = Infinity, seenBy, ...settings }: Lookup,
  method = attendTile,
): Attended {
  const [tokens, heads, head_dim] = q.shape;
  const tile = (first: number, count: number): Attended => {
    const seen = seenBy(first, count);
    const groups = [seen.keys.shape[1], heads / seen.keys.shape[1]];
    return method({
      ...settings,
      ...seen,
      first,
      q: q.narrow(0, first, count).reshape(count, ...groups, head_dim),
      sinks: sinks?.reshape(...groups, 1).expand(count, ...groups, 1),
    });
  };
  const tiles = eachTile(tokens, tile, keysOfQuery * (heads + head_dim));
  return {
    y: cat(tiles.map(({ y }) => y)).reshape({ tokens, heads, head_dim: -1 }),
    lse: settings.has_lse ? cat(tiles.flatMap(({ lse }) => lse ?? [])).reshape({ tokens, heads }) : undefined,
  };
}

export abstract class AttentionSpec extends FormulaSpec {
  override readonly bound: string = ATTENTION_BOUND;
  override readonly derives = ['variants'] as const;
}
