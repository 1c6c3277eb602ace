/** Runs the invocations of one workgroup in turn, each until it has to wait. */
import type { Progress } from './progress.ts';
import { resultsOf, type SubgroupCall } from './subgroups.ts';

/** It yields the site of a barrier, or a call of a subgroup function. */
export type Invocation = Generator<number | SubgroupCall, void, readonly number[] | undefined>;

type Waiting = number | SubgroupCall | undefined;

function comparePaths(a: readonly number[], b: readonly number[]): number {
  const differing = a.findIndex((step, index) => step !== b[index]);
  return differing < 0 ? 0 : a[differing] - b[differing];
}

/** The lanes that are furthest behind go first, so that lanes which have diverged meet again. */
function lanesBehind(waiting: readonly Waiting[], first: number, end: number): Map<number, SubgroupCall> {
  const lanes = new Map<number, SubgroupCall>();
  let path: readonly number[] | undefined;
  for (let index = first; index < end; index++) {
    const call = waiting[index];
    if (typeof call !== 'object') continue;
    const order = path === undefined ? -1 : comparePaths(call.path, path);
    if (order > 0) continue;
    if (order < 0) lanes.clear();
    path = call.path;
    lanes.set(index - first, call);
  }
  return lanes;
}

export function runTogether(invocations: readonly Invocation[], progress: Progress): void {
  const { subgroupSize } = progress.watch;
  const waiting: Waiting[] = invocations.map(() => undefined);
  const resume = (index: number, result?: readonly number[]): void => {
    progress.invocation = index;
    waiting[index] = invocations[index].next(result).value ?? undefined;
  };
  for (;;) {
    for (let first = 0; first < invocations.length; first += subgroupSize) {
      const end = Math.min(first + subgroupSize, invocations.length);
      for (let index = first; index < end; index++) resume(index);
      for (let lanes = lanesBehind(waiting, first, end); lanes.size > 0; lanes = lanesBehind(waiting, first, end)) {
        const results = resultsOf(lanes);
        for (const [rank, lane] of [...lanes.keys()].entries()) resume(first + lane, results[rank]);
      }
    }
    // WGSL's uniformity rules bring all invocations to the same barrier.
    const barrier = waiting.find((each) => typeof each === 'number');
    if (barrier === undefined) return;
    progress.pass(progress.sites[barrier]);
  }
}
