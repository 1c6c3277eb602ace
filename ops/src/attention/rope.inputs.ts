import { elements, type FormulaFamily, outliers, type Source, type Stream, uniform } from '@opdiff/harness/spec';
import type { Params, Rope } from './rope.ts';

/** base^exponent, for an exponent in [0, 1), from square roots alone: unlike `Math.pow`, they round alike everywhere. */
function power(base: number, exponent: number): number {
  let result = 1;
  let root = base;
  for (let rest = exponent; rest > 0; rest %= 1) {
    root = Math.sqrt(root);
    rest *= 2;
    if (rest >= 1) result *= root;
  }
  return result;
}

export function ladder({ theta, rotary_dim }: Pick<Params, 'theta' | 'rotary_dim'>): Source {
  return elements((pair) => 1 / power(theta, (2 * pair) / rotary_dim));
}

function countingFrom(first: number): Source {
  return elements((token) => first + token);
}

function scattered({ position_order }: Params, stream: Stream): Source {
  if (position_order === 'consecutive') return countingFrom(stream.integer(0, 1, 40));
  return elements((token, own) => own.integer(token, 1, 60));
}

/** The marks in turn, each later round one lower; or consecutive positions that end at the highest mark. */
function marks(list: readonly number[]): (params: Params) => Source {
  return ({ position_order, tokens }) =>
    position_order === 'consecutive'
      ? countingFrom(Math.max(0, Math.max(...list) - tokens + 1))
      : elements((token) => Math.max(0, list[token % list.length] - Math.floor(token / list.length)));
}

function at(
  about: string,
  positions: (params: Params, stream: Stream) => Source,
  x = uniform(-1, 1),
): FormulaFamily<Rope> {
  return { about, draw: (params, stream) => ({ x, positions: positions(params, stream), inv_freq: ladder(params) }) };
}

export const ROPE_FAMILIES: Record<string, FormulaFamily<Rope>> = {
  uniform: at('positions up to 60, in no order unless they must be consecutive', scattered),
  outliers: at('a few elements are 100 times the rest', scattered, outliers(100)),
  from_0: at('positions 0, 1, 2 and so on', () => countingFrom(0)),
  from_37: at('positions 37, 38, 39 and so on', () => countingFrom(37)),
  mid_context: at('positions that bf16 and f16 cannot hold: 257, 2,049 and 4,173', marks([4173, 257, 2049])),
  long_context: at('positions up to 131,072', marks([131_071, 131_072, 65_537, 100_003])),
  million: {
    ...at('positions up to 1,048,575', marks([1_048_575, 262_143, 777_777])),
    // f32 loses most of the angle of the fastest pair here, so slower pairs must carry the case.
    suits: ({ rotary_dim, theta }) => rotary_dim >= 8 && theta >= 100,
  },
  odd_table: {
    about: 'frequencies that follow no theta',
    suits: ({ frequencies }) => frequencies === 'table',
    draw: (params, stream) => ({
      x: uniform(-1, 1),
      positions: scattered(params, stream),
      inv_freq: uniform(0.001, 1.5),
    }),
  },
};
