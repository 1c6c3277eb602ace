import type { Family, Source, Stream } from '@opdiff/harness/spec';
import {
  constant,
  elements,
  integers,
  isOddlyPlaced,
  isSwept,
  oneOf,
  outliers,
  uniform,
  writeValues,
} from '@opdiff/harness/spec';
import type { DeltaOperands, DeltaParams } from './gated-delta-rule.ts';
import { drawPool } from './state-pool.ts';

/** Heads of length 1. `direction` fills one in, from a stream that is the same for every token of a head. */
function unitHeads(direction: (vector: Float64Array, token: number, stream: Stream) => Float64Array): Source {
  return (target, stream) => {
    const [tokens, heads, width] = target.shape;
    for (let row = 0; row < tokens * heads; row++) {
      const vector = direction(new Float64Array(width), Math.floor(row / heads), stream.fork(String(row % heads)));
      const length = Math.sqrt(vector.reduce((squares, value) => squares + value * value, 0));
      const unit = vector.map((value) => value / length);
      writeValues(target, row * width, unit);
    }
  };
}

const anyDirection = unitHeads((zeros, token, stream) => zeros.map((_, i) => stream.bell(token * zeros.length + i)));
const oneDirection = unitHeads((zeros, _token, stream) => zeros.map((_, i) => stream.bell(i)));
const oneHot = unitHeads((zeros, token, stream) => zeros.with(stream.integer(token, 0, zeros.length - 1), 1));
const lastRow = unitHeads((zeros) => zeros.with(-1, 1));

type Sources = Record<'q' | 'k' | 'v' | 'log_decay' | 'beta' | 'state', Source>;

const USUAL: Sources = {
  q: anyDirection,
  k: anyDirection,
  v: uniform(-2, 2),
  log_decay: uniform(-0.5, 0),
  beta: uniform(0.05, 1),
  state: uniform(-1, 1),
};

function family(about: string, changes: Partial<Sources>, independent = true): Family<DeltaParams, DeltaOperands> {
  return { about, independent, draw: (params, stream) => drawPool(params, stream, { ...USUAL, ...changes }) };
}

export const KEYS_SWEPT = 4;

/** Each element from its token, its place along the last axis, and that axis's length. */
function byToken(valueAt: (token: number, place: number, width: number) => number): Source {
  return (target, stream) => {
    const [, heads, width = 1] = target.shape;
    elements((index) => valueAt(Math.floor(index / (heads * width)), index % width, width))(target, stream);
  };
}

/** Token t has ones in the t-th class of places. Keys stop when each class has had its turn, so no two overlap. */
function swept(terms: number, role: 'query' | 'key'): Source {
  return byToken((token, place, width) => {
    const isOver = role === 'key' && token >= Math.ceil(width / terms);
    return Number(!isOver && isSwept(place, width, token, terms));
  });
}

const NO_DECAY = { log_decay: constant(0), beta: constant(1) };

function fading(rate: number): Family<DeltaParams, DeltaOperands> {
  return family(`nothing is written, and the first token decays the state by exp(−${rate})`, {
    log_decay: byToken((token) => (token === 0 ? -rate : 0)),
    beta: constant(0),
    state: uniform(64, 128),
  });
}

export const deltaRuleFamilies: Record<string, Family<DeltaParams, DeltaOperands>> = {
  uniform: family('unit keys, a random state and moderate decay', {}),
  fresh: family('a state of zeros, as at the start of a sequence', { state: constant(0) }),
  slow_decay: family('decay so slow that early tokens still count', { log_decay: uniform(-0.01, 0) }),
  fast_decay: family('decays down to 10⁻¹², which underflow across a chunk', {
    log_decay: oneOf([-0.1, -3, -11, -27.6]),
  }),
  outliers: family('a few values 100 times the rest', { v: outliers(100), state: outliers(100) }),
  gates_at_limits: family('beta is 0 or 1, and the decay is none or half', {
    beta: elements((index, stream) => (index === 0 || stream.bits(index) < 0 ? 1 : 0)),
    log_decay: oneOf([0, -Math.LN2]),
  }),
  one_key: family('every token writes to the same key', { k: oneDirection, log_decay: constant(-0.02) }, false),
  lookup: family(
    'one-hot keys and integers, so that the state is a table that is overwritten',
    { q: oneHot, k: oneHot, v: integers(1, 9), state: integers(-9, -1), log_decay: constant(0), beta: constant(1) },
    false,
  ),
  sweep: family(
    `small integers; each token reads and writes ${KEYS_SWEPT} rows of the state, and the tokens together all rows`,
    {
      ...NO_DECAY,
      q: swept(KEYS_SWEPT, 'query'),
      k: swept(KEYS_SWEPT, 'key'),
      v: constant(-1),
      state: elements((index) => (isOddlyPlaced(index) ? 2 : 1)),
    },
    false,
  ),
  lone: family(
    'each token writes ±1 to one row of an empty state, and reads it back',
    { ...NO_DECAY, q: swept(1, 'query'), k: swept(1, 'key'), v: oneOf([-1, 1]), state: constant(0) },
    false,
  ),
  relay: family(
    'every token moves one row of the state halfway to ±1, in turn: each counts, and no error lasts',
    {
      q: lastRow,
      k: lastRow,
      v: byToken((token) => (token % 2 === 0 ? 1 : -1)),
      log_decay: constant(-0.125),
      beta: constant(0.5),
      state: constant(0),
    },
    false,
  ),
  fading: fading(8),
  vanishing: { ...fading(32), pastF16: true },
};
