import { elements, type FormulaFamily, outliers, type Source, type Stream, uniform } from '@opdiff/harness/spec';
import type { Params, Rope } from './rope.ts';
import { frequencyTable, isYarn } from './rope-frequencies.ts';

/** Added to the height and the width, so that no two axes are near each other. */
const AXIS_STARTS = [0, 211, 89];

/** Each axis gets the same pattern. `index` counts over all of them. */
function byToken({ tokens }: Params, positionAt: (token: number, index: number, own: Stream) => number): Source {
  return elements((index, own) => AXIS_STARTS[Math.floor(index / tokens)] + positionAt(index % tokens, index, own));
}

function countingFrom(params: Params, first: number): Source {
  return byToken(params, (token) => first + token);
}

function scattered(params: Params, stream: Stream): Source {
  if (params.position_order === 'consecutive') return countingFrom(params, stream.integer(0, 1, 40));
  return byToken(params, (_, index, own) => own.integer(index, 1, 60));
}

/** The marks in turn, each later round one lower; or consecutive positions that end at the highest mark. */
function marks(list: readonly number[]): (params: Params) => Source {
  return (params) =>
    params.position_order === 'consecutive'
      ? countingFrom(params, Math.max(0, Math.max(...list) - params.tokens + 1))
      : byToken(params, (token) => Math.max(0, list[token % list.length] - Math.floor(token / list.length)));
}

function at(
  about: string,
  positions: (params: Params, stream: Stream) => Source,
  x = uniform(-1, 1),
): FormulaFamily<Rope> {
  return {
    about,
    draw: (params, stream) => ({ x, positions: positions(params, stream), inv_freq: frequencyTable(params) }),
  };
}

export const ROPE_FAMILIES: Record<string, FormulaFamily<Rope>> = {
  uniform: at('positions up to 60, in no order unless they must be consecutive', scattered),
  outliers: at('a few elements are 100 times the rest', scattered, outliers(100)),
  huge: { ...at('sizes up to 2²⁰', scattered, uniform(-(2 ** 20), 2 ** 20)), pastF16: true },
  from_0: at('positions 0, 1, 2 and so on', (params) => countingFrom(params, 0)),
  from_37: at('positions 37, 38, 39 and so on', (params) => countingFrom(params, 37)),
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
  many_rows: {
    ...at("as uniform, but the output's gain is judged too", scattered),
    spread: true,
    suits: (params) => isYarn(params) && params.tokens * params.heads * params.rotary_dim >= 1024,
  },
};
