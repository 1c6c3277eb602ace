import { scalingOf } from '../../rope-scaling.ts';
import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Cube, type Matrix, type Real, real, type Vector } from '../pass.ts';
import { withAxis } from '../view.ts';

function scaledFrequency(
  this: Fragment,
  octavesPerPair: Real,
  byFrequency: boolean,
  start: Real,
  width: Real,
  factor: Real,
): number {
  const base = 2 ** (octavesPerPair * this.thread.x);
  const along = byFrequency ? base - start : -start + this.thread.x;
  const ramp = Math.min(Math.max(along / width, 0), 1);
  return base * (1 - ramp) + (base / factor) * ramp;
}

function positionOfPair(
  this: Fragment,
  positions: Matrix,
  pairs: number,
  inTurn: boolean,
  heightPairs: number,
  widthPairs: number,
): number {
  const pair = this.thread.x;
  const turn = this.rem(pair, 3);
  const isWidth = inTurn ? turn === 2 && pair < 3 * widthPairs : pair >= pairs - widthPairs;
  const isHeight = inTurn ? turn === 1 && pair < 3 * heightPairs : pair >= pairs - widthPairs - heightPairs;
  if (isWidth) return positions[2][this.thread.y];
  return isHeight ? positions[1][this.thread.y] : positions[0][this.thread.y];
}

function rotate(
  this: Fragment,
  x: Cube,
  positions: Matrix,
  frequencies: Vector,
  first: number,
  pairs: number,
  interleaved: boolean,
  direction: Real,
  gain: Real,
): number {
  const token = this.thread.z;
  const head = this.thread.y;
  const own = x[token][head][this.thread.x];
  const at = this.thread.x - first;
  if (at < 0 || at >= 2 * pairs) return own;
  const pair = interleaved ? this.div(at, 2) : this.rem(at, pairs);
  const leads = interleaved ? this.rem(at, 2) === 0 : at < pairs;
  const distance = interleaved ? this.integer(1) : pairs;
  const other = x[token][head][leads ? this.thread.x + distance : this.thread.x - distance];
  const turned = this.turn(direction * positions[token][pair] * frequencies[pair]);
  return gain * (own * turned[0] + (leads ? -other : other) * turned[1]);
}

export const rope = builtin<'rope'>(({ x, positions, inv_freq, y }, params, plan) => {
  const { tokens, head_dim, rotary_dim, pairing, placement, inverse, position_axes, height_pairs, width_pairs } =
    params;
  const pairs = rotary_dim / 2;
  const scaling = scalingOf(params);
  const frequencies = scaling ? plan.scratch('f32', [pairs]) : inv_freq;
  if (scaling) {
    const { octavesPerPair, byFrequency, start, width } = scaling;
    plan.draw(
      frequencies,
      scaledFrequency,
      real(octavesPerPair),
      byFrequency,
      real(start),
      real(width),
      real(params.factor),
    );
  }
  const byPair = position_axes === 'one' ? withAxis(positions, 1, pairs) : plan.scratch('i32', [tokens, pairs]);
  if (position_axes !== 'one') {
    plan.draw(byPair, positionOfPair, positions, pairs, position_axes === 'interleaved', height_pairs, width_pairs);
  }
  const first = placement === 'tail' ? head_dim - rotary_dim : 0;
  const [direction, gain] = [real(inverse ? -1 : 1), real(scaling?.gain ?? params.gain)];
  plan.draw(y, rotate, x, byPair, frequencies, first, pairs, pairing === 'interleaved', direction, gain);
});
