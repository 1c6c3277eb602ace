/** What the three attentions share. They differ only in which cached rows a query sees. */
import { cat, FormulaSpec, type FormulaTensor, real, size } from '@opdiff/harness/spec';

const ATTENTION_BOUND =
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
interface Seen {
  /** Both [tokens, kv_heads, keys, head_dim]. */
  readonly keys: FormulaTensor;
  readonly values: FormulaTensor;
  /** [tokens, 1, 1, keys] */
  readonly visible: FormulaTensor;
}

/** One call of any attention. */
export interface Lookup {
  /** [tokens, heads, head_dim] */
  readonly q: FormulaTensor;
  readonly sinks?: FormulaTensor;
  readonly scale: number;
  /** How many keys each query reads, where that does not grow with the tile. */
  readonly keysOfQuery?: number;
  seenBy(first: number, count: number): Seen;
}

/** The queries from `first` on, with the heads that share a kv head side by side. */
export interface Tile extends Seen {
  readonly first: number;
  /** [tokens, kv_heads, heads of a group, head_dim] */
  readonly q: FormulaTensor;
  /** [tokens, kv_heads, heads of a group, 1] */
  readonly sinks?: FormulaTensor;
  readonly scale: number;
}

/** The formula for one tile, or a known fault's. */
export type Method = (tile: Tile) => FormulaTensor;

export function scoresOf({ q, keys, scale, visible }: Tile): FormulaTensor {
  return q.matmul(keys.transpose(-2, -1)).mul(scale).where(visible, -Infinity);
}

/** A sink is one more score, with no value. */
export function withSinks(scores: FormulaTensor, { sinks }: Tile): FormulaTensor {
  return sinks ? cat([scores, sinks], -1) : scores;
}

export function weightedValues(scores: FormulaTensor, { values }: Tile): FormulaTensor {
  return scores.softmax(-1).narrow(-1, 0, values.shape[2]).matmul(values);
}

export const attendTile: Method = (tile) => weightedValues(withSinks(scoresOf(tile), tile), tile);

const MIN_TILE = 32;
const MAX_TILES = 4096;
/** A smaller tile costs more to trace than to compute. */
const MIN_TILE_ELEMENTS = 2 ** 14;

/** A few tokens at a time, so that a long prompt never holds all its scores. The cap keeps its formula short. */
export function inTiles(
  tokens: number,
  compute: (first: number, count: number) => FormulaTensor,
  elementsOfToken = Infinity,
): FormulaTensor {
  const step = Math.max(MIN_TILE, Math.ceil(tokens / MAX_TILES), Math.floor(MIN_TILE_ELEMENTS / elementsOfToken));
  const firsts = Array.from({ length: Math.ceil(tokens / step) }, (_, tile) => tile * step);
  return cat(firsts.map((first) => compute(first, Math.min(step, tokens - first))));
}

export function attend(
  { q, sinks, scale, keysOfQuery = Infinity, seenBy }: Lookup,
  method = attendTile,
): FormulaTensor {
  const [tokens, heads, head_dim] = q.shape;
  const tile = (first: number, count: number): FormulaTensor => {
    const seen = seenBy(first, count);
    const groups = [seen.keys.shape[1], heads / seen.keys.shape[1]];
    return method({
      ...seen,
      first,
      scale,
      q: q.narrow(0, first, count).reshape(count, ...groups, head_dim),
      sinks: sinks?.reshape(...groups, 1).expand(count, ...groups, 1),
    });
  };
  return inTiles(tokens, tile, keysOfQuery * (heads + head_dim)).reshape({ tokens, heads, head_dim });
}

export abstract class AttentionSpec extends FormulaSpec {
  override readonly bound = ATTENTION_BOUND;
  override readonly outputShapes = { y: ['tokens', 'heads', 'head_dim'] };
  override readonly derives = ['variants'] as const;
}
