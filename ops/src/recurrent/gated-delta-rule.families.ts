import type { Family, Source, Stream } from '@opdiff/harness/spec';
import { constant, elements, integers, oneOf, outliers, uniform, writeValues } from '@opdiff/harness/spec';
import type { DeltaOperands, DeltaParams } from './gated-delta-rule.ts';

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

type Sources = ReturnType<Family<DeltaParams, DeltaOperands>['draw']>;

const USUAL: Sources = {
  q: anyDirection,
  k: anyDirection,
  v: uniform(-2, 2),
  log_decay: uniform(-0.5, 0),
  beta: uniform(0.05, 1),
  state: uniform(-1, 1),
};

function family(about: string, changes: Partial<Sources>, independent = true): Family<DeltaParams, DeltaOperands> {
  return { about, independent, draw: () => ({ ...USUAL, ...changes }) };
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
};
