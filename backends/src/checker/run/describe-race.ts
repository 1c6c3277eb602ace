import type { Hazard } from '@opdiff/harness/checker';
import type { Progress } from './progress.ts';
import { quote, type Site, type Space } from './site.ts';

export interface Access {
  readonly verb: 'reads' | 'writes';
  readonly site: Site;
  readonly invocation: number;
  readonly clock: number;
}

/** Why two writes clash, though they are atomic or go to different components. */
export type Cause = 'component' | 'lost update' | 'late store';

const REMEDIES: Partial<Record<Cause, string>> = {
  component:
    'a store to one component may rewrite the whole vector: let one invocation store all of it, or use an array of scalars',
  'lost update':
    'another invocation can come between atomicLoad and atomicStore: use one call, such as atomicAdd or atomicMax, ' +
    'or a loop round atomicCompareExchangeWeak',
};

/** Two accesses to one element that nothing orders. */
export interface Clash {
  readonly element: string;
  readonly space: Space;
  readonly earlier: Access;
  readonly later: Access;
  readonly cause?: Cause;
}

/** Each invocation runs up to a barrier before the next one starts, so the order in time says nothing of the lines. */
function placeOfBarrier(a: Site, b: Site, last: Site | undefined): string {
  if (a.within !== b.within) return `between line ${a.line}, in ${a.within}, and line ${b.line}, in ${b.within}`;
  const [first, second] = a.line <= b.line ? [a, b] : [b, a];
  const isParted = last?.within === a.within && first.line < last.line && last.line < second.line;
  if (!isParted && first.line !== second.line) return `between lines ${first.line} and ${second.line}`;
  const shared = second.loops.filter((line) => first.loops.includes(line));
  const inner = second.loops.at(shared.length);
  const after = inner === undefined ? `line ${second.line}` : `the loop at line ${inner}`;
  const again = shared.length === 0 ? `${a.within} is called again` : `the loop at line ${shared.at(-1)} goes round`;
  return `after ${after}, before ${again}`;
}

/** Whether a line can run twice with no barrier in between. If not, a clash of it with itself lies within one run. */
function repeatsFreely({ loops, isInEntry }: Site, sites: readonly Site[]): boolean {
  const loop = loops.at(-1);
  if (loop === undefined) return !isInEntry;
  return !sites.some(({ orders, loops: around }) => orders !== undefined && around.at(-1) === loop);
}

function adviceOn({ space, earlier, later, cause }: Clash, { workgroupStart, lastBarrier, sites }: Progress): string {
  const barrier = `${space}Barrier()`;
  const remedy = cause && REMEDIES[cause];
  if (remedy) return remedy;
  if (cause === 'late store' && earlier.clock < workgroupStart)
    return 'no barrier orders two workgroups: store the starting value in an earlier dispatch';
  if (earlier.clock < workgroupStart)
    return 'no barrier orders two workgroups: give each its own elements, use atomics, or split the dispatch';
  if (earlier.clock < later.clock && lastBarrier)
    return `${quote(lastBarrier)} does not order ${space} memory: that takes ${barrier}`;
  if (earlier.site.line === later.site.line && !cause && !repeatsFreely(later.site, sites)) {
    const split = `split line ${later.site.line}: read into a let, call ${barrier}, and then write`;
    const own = 'give each invocation its own element';
    return earlier.verb === later.verb ? `${own}, or let only one write` : `${own} or use atomics, or ${split}`;
  }
  const place = `put ${barrier} ${placeOfBarrier(earlier.site, later.site, lastBarrier)}`;
  return earlier.verb === later.verb && !cause ? `give each invocation its own element, or ${place}` : place;
}

function describe({ element, space, earlier, later }: Clash, progress: Progress): string {
  const isApart = earlier.clock < progress.workgroupStart;
  const [first, second] = [earlier, later].map(({ verb, invocation, clock }) => {
    const workgroup = isApart ? ` of workgroup ${progress.workgroupAt(clock)}` : '';
    return `invocation ${invocation}${workgroup} ${verb} it`;
  });
  const again = earlier.site.line === later.site.line ? 'the same line' : quote(later.site);
  return `${element} in ${space} memory: ${first} at ${quote(earlier.site)}, and ${second} at ${again}`;
}

export function raceOf(clash: Clash, progress: Progress): Hazard {
  const key = `race ${clash.later.site.variable}`;
  return { kind: 'race', key, text: `race on ${describe(clash, progress)}`, advice: adviceOn(clash, progress) };
}

export function sameValueOf(clash: Clash, progress: Progress): Hazard {
  const text = `two invocations store the same value to ${describe(clash, progress)}`;
  return { kind: 'same value', key: `same value ${clash.later.site.variable}`, text };
}
