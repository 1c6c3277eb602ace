import { builtin } from '../builtin.ts';
import type { Thread } from '../glsl/natives.ts';
import type { Cube, Matrix } from '../pass.ts';

function mixStreams(this: Thread, x: Cube, branch: Matrix, post: Matrix, mix: Cube, streams: number): number {
  const token = this.thread.z;
  const to = this.thread.y;
  const col = this.thread.x;
  let sum = post[token][to] * branch[token][col];
  for (let from = 0; from < streams; from++) {
    sum += mix[token][from][to] * x[token][from][col];
  }
  return sum;
}

export const hyper_mix = builtin<'hyper_mix'>(({ x, branch, post, mix, y }, { streams }, plan) => {
  plan.draw(y, mixStreams, x, branch, post, mix, streams);
});
