// What a kernel's runs on the checking adapters come to.
import type { Case } from '../../case.ts';
import type { CheckerProfile, Hazard } from '../../checker.ts';
import { cached } from '../../helpers.ts';
import type { Note, Result } from '../../report.ts';
import { symptomsOf } from '../../trial/symptoms.ts';
import { formatCount, listSome } from '../../words.ts';
import type { CheckedRun, KernelCheck } from './kernel-check.ts';

const MAX_HAZARDS_TOLD = 3;
const MAX_PLACES_TOLD = 4;
const SIZE_ADVICE =
  'the kernel counts on some subgroup sizes, and WebGPU allows any from 4 to 128. Look for a fixed width, a shuffle ' +
  'from a lane that is not there, or more subgroups than one subgroup has lanes. Or ' +
  'throw BackendAbsent from setup() on an adapter whose sizes it does not take';

const LEGAL: readonly Hazard['kind'][] = ['same value', 'never written'];

export interface CaseFailure extends Pick<Result, 'symptoms' | 'error'> {
  readonly status: 'fail' | 'error';
  readonly fault?: 'race' | 'out of bounds' | 'subgroup size';
  readonly reason: string;
  readonly diagnosis?: string;
  /** Failures that share one of these have one cause. */
  readonly keys: readonly string[];
}

export interface CaseVerdict {
  readonly testCase: Case;
  /** The subgroup sizes at which it was judged. */
  readonly sizes: readonly number[];
  readonly ratio?: number;
  readonly failure?: CaseFailure;
}

function sizesOf(runs: readonly CheckedRun[]): number[] {
  return [...new Set(runs.map(({ profile }) => profile.subgroupSize))].sort((a, b) => a - b);
}

function named({ kind, text }: Hazard): string {
  return text.includes(kind.replace(/^(read|write) /, '')) ? text : `${kind}: ${text}`;
}

/** Where a failure shows, if not on every adapter. */
function whereOnly({ subgroupSize, without }: CheckerProfile, failing: CheckedRun[], passing: CheckedRun[]): string {
  if (without !== undefined) return `on an adapter without ${without.join(' and ')}: `;
  const right = sizesOf(passing.filter(({ profile }) => profile.without === undefined));
  if (right.length === 0) return '';
  const more = sizesOf(failing).filter((size) => size !== subgroupSize && !right.includes(size));
  return `at subgroup size ${subgroupSize} (${more.length > 0 ? `also ${more.join(', ')}; ` : ''}not ${right.join(', ')}): `;
}

function failureOf(runs: readonly CheckedRun[], hasRealRun: boolean): CaseFailure | undefined {
  const passing = runs.filter(({ trial, faults }) => trial?.status === 'pass' && faults.length === 0);
  // A throw on every checking adapter, where the real one had none, is about the adapter and not the kernel.
  const throwsCount = !hasRealRun || passing.length > 0;
  const failing = runs.filter(
    ({ trial, faults }) => faults.length > 0 || trial?.status === 'fail' || (trial?.status === 'error' && throwsCount),
  );
  if (failing.length === 0) return undefined;
  const { profile, faults, trial } = failing.find((run) => run.faults.length > 0) ?? failing[0];
  const where = whereOnly(profile, failing, passing);
  const isOfSize = where !== '' && profile.without === undefined;
  if (faults.length > 0) {
    const [first, ...more] = faults;
    const fault = first.kind === 'race' ? 'race' : 'out of bounds';
    const advice = [
      `${fault === 'race' ? 'a race' : 'an access out of bounds'}, which a GPU may or may not show`,
      ...(first.advice ? [first.advice.replace(/\.$/, '')] : []),
      ...(isOfSize ? [SIZE_ADVICE] : []),
      ...more.slice(0, MAX_HAZARDS_TOLD - 1).map((hazard) => `also ${named(hazard)}`),
    ];
    return {
      status: 'fail',
      fault,
      reason: where + named(first),
      diagnosis: advice.join('; '),
      symptoms: [fault.replaceAll(' ', '-')],
      keys: [...failing.flatMap((run) => run.faults.map(({ key }) => key)), ...(isOfSize ? ['subgroup size'] : [])],
    };
  }
  if (trial?.symptom === undefined) return undefined;
  const reason = `${where || 'on the checking adapter: '}${trial.reason}`;
  if (!isOfSize) return { status: trial.status, reason, ...symptomsOf(trial), keys: [where + trial.status] };
  const told = { fault: 'subgroup size', diagnosis: SIZE_ADVICE, keys: ['subgroup size'] } as const;
  return { status: 'fail', reason, ...symptomsOf(trial), ...told };
}

/** A verdict for each case that was judged on some adapter, smallest first. */
export function verdictsOf({ runs }: KernelCheck, hasRealRun: boolean): CaseVerdict[] {
  const byCase = new Map<string, CheckedRun[]>();
  for (const run of runs) cached(byCase, run.testCase.id, () => []).push(run);
  return [...byCase.values()].flatMap((ofCase) => {
    const failure = failureOf(ofCase, hasRealRun);
    const judged = ofCase.filter(({ trial, faults }) => faults.length > 0 || /pass|fail/.test(trial?.status ?? ''));
    if (failure === undefined && judged.length === 0) return [];
    const ratio = Math.max(0, ...judged.map(({ trial }) => trial?.judgement?.ratio ?? 0));
    const { testCase } = ofCase[0];
    return { testCase, sizes: sizesOf(judged), ratio: Number.isFinite(ratio) ? ratio : undefined, failure };
  });
}

/** The failing verdicts, by cause. */
export function causesOf(verdicts: readonly CaseVerdict[]): CaseVerdict[][] {
  let causes: CaseVerdict[][] = [];
  for (const verdict of verdicts) {
    const keys = verdict.failure?.keys;
    if (keys === undefined) continue;
    const same = causes.filter((cause) => cause.some(({ failure }) => failure?.keys.some((key) => keys.includes(key))));
    causes = [...causes.filter((cause) => !same.includes(cause)), [...same.flat(), verdict]];
  }
  return causes.map((cause) => verdicts.filter((verdict) => cause.includes(verdict)));
}

/** Why the kernel was not checked, or not in all that it does. */
export function gapOf({ gaps, runs }: KernelCheck, verdicts: readonly CaseVerdict[]): string | undefined {
  const unjudged = runs.filter(({ testCase }) => verdicts.every((verdict) => verdict.testCase.id !== testCase.id));
  const thrown = unjudged.find(({ trial }) => trial?.status === 'error');
  const [gap] = gaps;
  if (gap !== undefined) return gap;
  if (thrown) return `${thrown.testCase.id} threw on the checking adapter: ${thrown.trial?.reason}`;
  if (verdicts.length > 0 || runs.some(({ trial }) => trial !== undefined)) return undefined;
  const cut = runs.find(({ watched }) => watched?.outOfSteps);
  if (cut === undefined) return 'its cases are too large for the checking adapter';
  return `even ${cut.testCase.id} is too long for the checking adapter, which saw no fault in its first ${formatCount(cut.steps)} steps`;
}

/** What is legal but worth knowing, and the barriers that no case got to. */
export function notesOf({ runs }: KernelCheck): [Note['kind'], string][] {
  const seen = runs.flatMap(({ watched }) => watched ?? []);
  const legal = new Map<string, string>();
  const hazards = seen.flatMap((watched) => watched.hazards);
  // What is harmless in one case may be the race of another.
  for (const hazard of hazards.some(({ kind }) => kind === 'race') ? [] : hazards) {
    if (LEGAL.includes(hazard.kind)) cached(legal, hazard.key, () => hazard.text);
  }
  const places = seen.flatMap((watched) => watched.places);
  const passed = new Set(places.filter(([, isPassed]) => isPassed).map(([place]) => place));
  const barriers = [...new Set(places.map(([place]) => place))].filter(
    (place) => !passed.has(place) && /Barrier|UniformLoad/.test(place),
  );
  const notes = [...legal.values()].slice(0, MAX_HAZARDS_TOLD).map((text): [Note['kind'], string] => ['info', text]);
  if (barriers.length === 0) return notes;
  return [...notes, ['not covered', `no case on the checking adapter got to ${listSome(barriers, MAX_PLACES_TOLD)}`]];
}
