import { type Case, workOf } from '../case.ts';
import type { Tensors } from '../fault.ts';
import { isDerived } from '../formula/derive.ts';
import { rolesOf } from '../formula/roles.ts';
import { cached, spread } from '../helpers.ts';
import type { Params } from '../params.ts';
import type { Arithmetic, Precision } from '../precision.ts';
import type { ElementRow, Result } from '../report.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { Symptom } from '../trial/trial.ts';
import type { Candidate, DeclaredSample } from './declarations.ts';
import { describeFactor } from './factor.ts';
import type { KnownFault } from './fault-context.ts';
import { knownFaults } from './known-faults.ts';
import { type Match, matchFault } from './match.ts';
import { likelyRoundings } from './rounding.ts';

/** Every known fault is tried on this many failures; those that fit one are then tried on the rest. */
const FIRST_SAMPLES = 6;
/** A fault that explains under half of the failures may fit a degenerate case or two by chance. */
const MIN_MATCHES_OF_A_MINORITY = 3;
/** A real kernel strays from a fault's model in a few corners. One that strays in more has another fault. */
export const MATCHES_FOR_EACH_MISS = 4;
/** Every known fault is tried on the failures up to this size, and on a few larger ones if those are too few. */
const CHEAP_WORK = 2 ** 15;
const MIN_FAILURES_EXAMINED = 3;
/** The multiplications of one larger failure, and of all the passes that a fault is held against. */
const MAX_WORK = 2 ** 23;
/** The search for a rounding runs the reference dozens of times on a failure. */
const MAX_WORK_FOR_ROUNDING = 2 ** 21;

/** Narrow arithmetic shows in many of the random cases. An error in fewer is a bug, whatever its size. */
const MIN_SHARE_ROUNDED = 1 / 6;
const WORK_OF_A_STEP = 1024;
const USUAL_STEPS = 64;

/** A case that has run on a kernel. */
export interface Observation {
  readonly testCase: Case;
  readonly result: Result;
  /** Its place among the cases that ran. */
  readonly position: number;
  /** Of its reference, in multiplications. */
  readonly cost: number;
  readonly previous: Params | undefined;
  readonly symptom: Symptom | undefined;
  readonly unstable: boolean;
  /** Kept while the outputs are small. */
  readonly evidence:
    | { readonly outputs: Tensors; readonly arithmetic: Arithmetic; readonly precision: Precision }
    | undefined;
  /** Of a wrong result: its worst element, with its neighbours. */
  readonly excerpt: readonly ElementRow[] | undefined;
}

/** For a case whose reference has just run, so that its formula is traced. A long prompt's has thousands of steps. */
export function costOf(drawn: DrawnCase): number {
  const { spec, inputs, params } = drawn;
  const steps = isDerived(spec) ? rolesOf(spec.callOn(inputs, params).formula).size : 0;
  return workOf(drawn) + WORK_OF_A_STEP * Math.max(0, steps - USUAL_STEPS);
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
  /** Says by which constant factor the results are off, if they are. */
  readonly factor?: string;
  /** What the kernel may round to without saying so, the likeliest first. */
  readonly roundings?: readonly Candidate[];
}

class Matcher {
  private readonly draw: (testCase: Case) => DrawnCase;
  private readonly samples = new Map<Observation, DeclaredSample>();
  private readonly matches = new Map<KnownFault, Map<Observation, Match>>();

  constructor(draw: (testCase: Case) => DrawnCase) {
    this.draw = draw;
  }

  sample(observation: Observation): DeclaredSample {
    const { testCase, previous, evidence } = observation;
    if (evidence === undefined) throw new Error(`no outputs were kept for ${testCase.id}`);
    return cached(this.samples, observation, () => ({ drawn: this.draw(testCase), previous, ...evidence }));
  }

  those(match: Match, fault: KnownFault, observations: readonly Observation[]): Observation[] {
    const known = cached(this.matches, fault, () => new Map());
    return observations.filter((each) => cached(known, each, () => matchFault(fault, this.sample(each))) === match);
  }
}

/** Not the costliest, and not only the very smallest, on which many faults agree. */
function firstSamples(sorted: readonly Observation[]): Observation[] {
  return spread(sorted, FIRST_SAMPLES + 2).slice(0, FIRST_SAMPLES);
}

/** The first ones, as far as their work adds up to the budget. */
function within(budget: number, sorted: readonly Observation[]): Observation[] {
  let left = budget;
  return sorted.filter(({ cost }) => {
    left -= cost;
    return left >= 0;
  });
}

export const isFiniteResult = ({ result }: Observation): boolean => result.symptoms?.length === 1;

/** The faults that explain the failures best, and that no other case speaks against: several, if the cases cannot tell them apart. */
function bestFaults(failures: Observation[], others: Observation[], matcher: Matcher): KnownFault[] {
  const first = firstSamples(failures);
  const fitting = knownFaults(failures[0].testCase.spec)
    .map((fault) => ({ fault, hits: matcher.those('reproduces', fault, first).length }))
    .filter(({ hits }) => hits > 0);
  const credible = (candidates: typeof fitting): { fault: KnownFault; matches: number }[] =>
    candidates.flatMap(({ fault }) => {
      const matches = matcher.those('reproduces', fault, failures).length;
      // No model says where a NaN spreads to.
      const misses = matcher.those('differs', fault, failures).filter(isFiniteResult).length;
      const explainsEnough = 2 * matches >= failures.length || matches >= MIN_MATCHES_OF_A_MINORITY;
      const isContradicted = (): boolean => others.some((other) => matcher.those('differs', fault, [other]).length > 0);
      return explainsEnough && matches >= MATCHES_FOR_EACH_MISS * misses && !isContradicted()
        ? [{ fault, matches }]
        : [];
    });
  const maxHits = Math.max(...fitting.map(({ hits }) => hits));
  const favourites = credible(fitting.filter(({ hits }) => hits >= maxHits - 1));
  const scored = favourites.length > 0 ? favourites : credible(fitting);
  const maxMatches = Math.max(...scored.map(({ matches }) => matches));
  return scored.filter(({ matches }) => matches === maxMatches).map(({ fault }) => fault);
}

/** An overflow says nothing of the size of a rounding. */
function roundingsOf(failures: Observation[], passes: Observation[], matcher: Matcher): Candidate[] {
  const finite = failures.filter(isFiniteResult);
  const chosen = within(MAX_WORK_FOR_ROUNDING, finite);
  if (chosen.length === 0 || 2 * finite.length < failures.length) return [];
  const small = passes.filter(({ cost }) => cost <= CHEAP_WORK);
  const [failing, passing] = [chosen, small].map((some) => some.map((each) => matcher.sample(each)));
  return likelyRoundings(failing, passing);
}

function groupWrongResults(
  failures: Observation[],
  unfailed: Observation[],
  matcher: Matcher,
  mayDeclare: boolean,
): Group[] {
  const examined = failures
    .filter(({ evidence, cost }) => evidence !== undefined && cost <= MAX_WORK)
    .filter(({ cost }, index) => index < MIN_FAILURES_EXAMINED || cost <= CHEAP_WORK);
  const groups: Group[] = [];
  let open = examined;
  while (open.length > 0) {
    const [fault, ...rivals] = bestFaults(open, unfailed, matcher);
    if (fault === undefined) break;
    const reproduced = matcher.those('reproduces', fault, open);
    // Where the fault would show and the output differs from its model, as with NaN, the bug is still there.
    const others = [...matcher.those('in doubt', fault, open), ...matcher.those('differs', fault, open)];
    groups.push({
      symptom: 'wrong',
      members: [...reproduced, ...others],
      fault,
      rivals,
      reproduced: new Set(reproduced),
    });
    open = matcher.those('silent', fault, open);
  }
  if (open.length > 0 || groups.length === 0) {
    // A small factor may show only in a case of many rows, which costs too much to try every fault on.
    const shown = open.length > 0 ? open : failures.filter(({ evidence }) => evidence !== undefined).slice(0, 1);
    const finite = shown.filter(isFiniteResult).map((each) => matcher.sample(each));
    const factor = 2 * finite.length > shown.length ? describeFactor(finite) : undefined;
    groups.push({ symptom: 'wrong', members: [...open], factor });
  }
  groups[0].members.push(...failures.filter((failure) => !examined.includes(failure)));

  const narrow = groups.filter(({ fault, factor }) =>
    fault === undefined ? factor === undefined : ['precision', 'f16 overflow'].includes(fault.class),
  );
  const members = narrow.flatMap((group) => group.members);
  const passes = unfailed.filter(({ result }) => result.status === 'pass');
  const isRandom = ({ evidence }: Observation): boolean => evidence?.arithmetic.independent === true;
  const [failing, passing] = [members, passes].map((some) => some.filter(isRandom).length);
  const isLikely = narrow[0]?.fault !== undefined || failing >= MIN_SHARE_ROUNDED * (failing + passing);
  const samples = failures.filter((each) => each.evidence !== undefined && members.includes(each));
  const roundings = mayDeclare && isLikely ? roundingsOf(samples, passes, matcher) : [];
  if (roundings.length === 0) return groups;
  return [...groups.filter((group) => !narrow.includes(group)), { ...narrow[0], members, roundings }];
}

/** Messages that differ only in their numbers are one error. */
export function causeOf(symptom: Symptom | undefined, reason = ''): string | undefined {
  return symptom === 'threw' ? `threw ${reason.split('\n')[0].replace(/\d+/g, '#')}` : symptom;
}

/** Sorts a kernel's failures so that one bug is one group. A stand-in has no precision of its own to declare. */
export function groupFailures(
  observations: readonly Observation[],
  draw: (testCase: Case) => DrawnCase,
  mayDeclare: boolean,
): Group[] {
  const sorted = observations.toSorted((a, b) => a.cost - b.cost);
  // A case whose radius proves nothing still shows that the kernel gave no NaN there.
  const unfailed = within(
    MAX_WORK,
    sorted.filter(({ symptom, evidence }) => symptom === undefined && evidence !== undefined),
  );
  const byCause = new Map<string, Group>();
  for (const observation of sorted) {
    const { symptom, result } = observation;
    const cause = causeOf(symptom, result.reason);
    if (symptom === undefined || cause === undefined) continue;
    cached(byCause, cause, () => ({ symptom, members: [] })).members.push(observation);
  }
  return [...byCause.values()].flatMap((group) =>
    group.symptom === 'wrong' ? groupWrongResults(group.members, unfailed, new Matcher(draw), mayDeclare) : [group],
  );
}
