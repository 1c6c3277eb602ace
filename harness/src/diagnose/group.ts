import { type Case, workOf } from '../case.ts';
import type { Tensors } from '../fault.ts';
import { cached } from '../helpers.ts';
import type { Params } from '../params.ts';
import type { Arithmetic } from '../precision.ts';
import type { Result } from '../report.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { Symptom } from '../trial/trial.ts';
import { passingDeclaration } from './declaration.ts';
import type { KnownFault } from './fault-context.ts';
import { knownFaults } from './known-faults.ts';
import { type Match, matchFault, type Sample } from './match.ts';

/** Every known fault is tried on this many failures; those that fit one are then tried on the rest. */
const FIRST_SAMPLES = 6;
/** A fault that explains under half of the failures may fit a degenerate case or two by chance. */
const MIN_MATCHES_OF_A_MINORITY = 3;
/** Narrow arithmetic shows in most cases that it touches. A small error with more passes a failure than this is a bug. */
const MAX_PASSES_FOR_ROUNDING = 16;

/** A case that has run on a kernel. */
export interface Observation {
  readonly testCase: Case;
  readonly result: Result;
  /** Its place among the cases that ran. */
  readonly position: number;
  readonly previous: Params | undefined;
  readonly symptom: Symptom | undefined;
  readonly unstable: boolean;
  /** Kept while they are small. */
  readonly evidence: { readonly outputs: Tensors; readonly arithmetic: Arithmetic } | undefined;
}

/** Failures that share a cause, those that show it best first. */
export interface Group {
  readonly symptom: Symptom;
  readonly members: Observation[];
  readonly fault?: KnownFault;
  /** Other faults that fit these cases just as well. */
  readonly rivals?: readonly KnownFault[];
  /** The members whose outputs the fault reproduces. */
  readonly reproduced?: ReadonlySet<Observation>;
  /** The kernel passes a case where the fault would show, so the fault is at most part of the story. */
  readonly isContradicted?: boolean;
  /** A `precision` under which they would pass. */
  readonly declaration?: string;
}

class Matcher {
  private readonly draw: (testCase: Case) => DrawnCase;
  private readonly samples = new Map<Observation, Sample>();
  private readonly matches = new Map<KnownFault, Map<Observation, Match>>();

  constructor(draw: (testCase: Case) => DrawnCase) {
    this.draw = draw;
  }

  sample(observation: Observation): Sample {
    const { testCase, previous, evidence } = observation;
    if (evidence === undefined) throw new Error(`no outputs were kept for ${testCase.id}`);
    return cached(this.samples, observation, () => ({ drawn: this.draw(testCase), previous, ...evidence }));
  }

  those(match: Match, fault: KnownFault, observations: readonly Observation[]): Observation[] {
    const known = cached(this.matches, fault, () => new Map());
    return observations.filter((each) => cached(known, each, () => matchFault(fault, this.sample(each))) === match);
  }
}

/** Small cases are cheap, but the very smallest are degenerate: many faults agree on them. */
function firstSamples(sorted: readonly Observation[]): Observation[] {
  const step = Math.max(1, (0.75 * sorted.length) / FIRST_SAMPLES);
  return Array.from({ length: Math.min(FIRST_SAMPLES, sorted.length) }, (_, index) => sorted[Math.floor(index * step)]);
}

/** For each value of each param, the first case that has it. */
function variety(observations: readonly Observation[]): Observation[] {
  const seen = new Set<string>();
  return observations.filter(({ testCase }) => {
    const before = seen.size;
    for (const [name, value] of Object.entries(testCase.params)) seen.add(`${name}=${value}`);
    return seen.size > before;
  });
}

/** The faults that explain the failures best: several, if these cases cannot tell them apart. */
function bestFaults(failures: Observation[], passes: Observation[], matcher: Matcher): KnownFault[] {
  const first = firstSamples(failures);
  const fitting = knownFaults(failures[0].testCase.spec)
    .map((fault) => ({ fault, hits: matcher.those('reproduces', fault, first).length }))
    .filter(({ hits }) => hits > 0);
  const credible = (candidates: typeof fitting): { fault: KnownFault; matches: number }[] =>
    candidates.flatMap(({ fault }) => {
      const matches = matcher.those('reproduces', fault, failures).length;
      const misses = matcher.those('differs', fault, failures).length;
      const explainsEnough =
        2 * matches >= failures.length || (matches >= MIN_MATCHES_OF_A_MINORITY && matches > misses);
      return explainsEnough ? [{ fault, matches }] : [];
    });
  const maxHits = Math.max(...fitting.map(({ hits }) => hits));
  const favourites = credible(fitting.filter(({ hits }) => hits >= maxHits - 1));
  const scored = favourites.length > 0 ? favourites : credible(fitting);
  const maxMatches = Math.max(...scored.map(({ matches }) => matches));
  const tied = scored.filter(({ matches }) => matches === maxMatches).map(({ fault }) => fault);
  if (tied.length <= 1) return tied;
  const contradictions = tied.map((fault) => matcher.those('differs', fault, passes).length);
  return tied.filter((_, index) => contradictions[index] === Math.min(...contradictions));
}

function groupWrongResults(failures: Observation[], passes: Observation[], matcher: Matcher): Group[] {
  const examined = failures.filter(({ evidence }) => evidence !== undefined);
  const groups: Group[] = [];
  let open = examined;
  while (open.length > 0) {
    const [fault, ...rivals] = bestFaults(open, passes, matcher);
    if (fault === undefined) break;
    const reproduced = matcher.those('reproduces', fault, open);
    // Where the fault would show and the output differs from its model, as with NaN, the bug is still there.
    const members = [...reproduced, ...matcher.those('differs', fault, open)];
    const isContradicted = matcher.those('differs', fault, firstSamples(passes)).length > 0;
    groups.push({ symptom: 'wrong', members, fault, rivals, reproduced: new Set(reproduced), isContradicted });
    open = matcher.those('silent', fault, open);
  }
  if (open.length > 0 || groups.length === 0) groups.push({ symptom: 'wrong', members: [...open] });
  groups[0].members.push(...failures.filter(({ evidence }) => evidence === undefined));

  const isRare = failures.length * MAX_PASSES_FOR_ROUNDING < passes.length;
  const mayBeRounding = groups.every(({ fault }) =>
    fault === undefined ? !isRare : ['precision', 'f16 overflow'].includes(fault.class),
  );
  const declaration =
    mayBeRounding && examined.length > 0 && passingDeclaration(examined.map((one) => matcher.sample(one)));
  return declaration ? [{ ...groups[0], members: groups.flatMap(({ members }) => members), declaration }] : groups;
}

/** Messages that differ only in their numbers are one error. */
export function causeOf(symptom: Symptom | undefined, reason = ''): string | undefined {
  return symptom === 'threw' ? `threw ${reason.split('\n')[0].replace(/\d+/g, '#')}` : symptom;
}

/** Sorts a kernel's failures so that one bug is one group. It names no fault that does not reproduce an output. */
export function groupFailures(observations: readonly Observation[], draw: (testCase: Case) => DrawnCase): Group[] {
  const sorted = observations.toSorted((a, b) => workOf(a.testCase) - workOf(b.testCase));
  const passes = variety(sorted.filter(({ result, evidence }) => result.status === 'pass' && evidence !== undefined));
  const byCause = new Map<string, Group>();
  for (const observation of sorted) {
    const { symptom, result } = observation;
    const cause = causeOf(symptom, result.reason);
    if (symptom === undefined || cause === undefined) continue;
    cached(byCause, cause, () => ({ symptom, members: [] })).members.push(observation);
  }
  return [...byCause.values()].flatMap((group) =>
    group.symptom === 'wrong' ? groupWrongResults(group.members, passes, new Matcher(draw)) : [group],
  );
}
