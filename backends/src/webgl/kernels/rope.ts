import { builtin } from '../builtin.ts';
import type { Fragment } from '../glsl/natives.ts';
import { type Cube, type Real, real, type Vector } from '../pass.ts';

function rotate(
  this: Fragment,
  x: Cube,
  positions: Vector,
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
  const turned = this.turn(direction * positions[token] * frequencies[pair]);
  return gain * (own * turned[0] + (leads ? -other : other) * turned[1]);
}

export const rope = builtin<'rope'>(({ x, positions, inv_freq, y }, params, plan) => {
  const { head_dim, rotary_dim, pairing, placement, inverse, gain } = params;
  const first = placement === 'tail' ? head_dim - rotary_dim : 0;
  const direction = real(inverse ? -1 : 1);
  plan.draw(y, rotate, x, positions, inv_freq, first, rotary_dim / 2, pairing === 'interleaved', direction, real(gain));
});
