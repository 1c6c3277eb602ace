/** How each known case failed when it was recorded, and what counts as failing in a new way. */
import { DAMAGE_DIAGNOSES } from '@opdiff/harness/trial/damage';
import { distinct } from '@opdiff/reports/overview';
import { formatError, formatRatio, oneLine } from '@opdiff/reports/words';
import { type CaseRecord, type KnownFailure, MAX_GROWTH, MAX_GROWTH_BY_LUCK } from './expectations.ts';
import { matchedFault, median, rounded } from './signature.ts';
import type { TrackedCase } from './track.ts';

/** Whether these show depends on the values in a case, and so on the seed. */
const OF_VALUES = ['wrong', 'nan', 'infinity'];
const NOT_FINITE = ['nan', 'infinity'];
/** The same bug on the same inputs gives the same error, to the two digits that are recorded and rounding. */
const SAME_ERROR = 1.15;
/** The median growth of fewer cases is mostly luck. */
const MIN_CASES_FOR_A_MEDIAN = 5;
const MAX_MESSAGE_CHARACTERS = 160;

export interface EntryComparison {
  readonly seed: number;
  /** The bounds are those that the entry was recorded under, so ratios can be compared. */
  readonly isExact: boolean;
  /** The diagnosis has seen all of the kernel's cases. */
  readonly isWhole: boolean;
}

/** Numbers, addresses and ids become #. */
function masked(text: string): string {
  const placeless = text.split('\n')[0].replace(/ \(at .*\)|, in step \d+.*/, '');
  return oneLine(
    placeless.replace(/\b[\da-f]{4,}(-[\da-f]{4,})+|-?\b[\da-f]*\d[\w.]*([+-]\d+)?|(?<=_)\d+/gi, '#'),
    MAX_MESSAGE_CHARACTERS,
  );
}

/** What was thrown, or what a contract found, without the numbers and places that change while the cause does not. */
export function maskedMessage({
  result: { suite, status, reason = '', symptoms = ['threw'] },
}: TrackedCase): string | undefined {
  if (status === 'error') return symptoms.includes('threw') ? masked(reason) : undefined;
  if (suite !== 'contract') return undefined;
  return distinct(reason.split('; ').map((breach) => masked(breach.split(': ')[0]))).join('; ');
}

function recordOf(outcome: TrackedCase, seed: number): CaseRecord {
  const { symptoms, error, ratio, suite } = outcome.result;
  const fault = matchedFault(outcome);
  const hasWrongValues = symptoms?.includes('wrong') ?? suite !== 'contract';
  return {
    as: symptoms?.join(' '),
    message: maskedMessage(outcome),
    error: hasWrongValues ? rounded(error) : undefined,
    ratio: hasWrongValues ? rounded(ratio) : undefined,
    // A stray write is named as a fault, but says nothing of the values.
    fault: fault !== undefined && fault in DAMAGE_DIAGNOSES ? undefined : fault,
    seed: seed || undefined,
  };
}

function symptomsIn(records: readonly CaseRecord[]): string[] {
  return records.flatMap(({ as }) => as?.split(' ') ?? []);
}

function growth(now: number | undefined, before: number | undefined): number | undefined {
  return now === undefined || !before ? undefined : now / before;
}

function worst(records: readonly CaseRecord[], figure: 'error' | 'ratio'): number {
  return Math.max(0, ...records.map((record) => record[figure] ?? 0));
}

function newSymptom(now: CaseRecord, known: readonly string[]): string | undefined {
  const symptom = known.length === 0 ? undefined : symptomsIn([now]).find((each) => !known.includes(each));
  return symptom && `"${symptom}" is new, where "${distinct(known).join('", "')}" was recorded`;
}

function newMessage({ message }: CaseRecord, { message: before }: CaseRecord): string | undefined {
  const part =
    before === undefined ? undefined : message?.split('; ').find((each) => !before.split('; ').includes(each));
  return part && `"${part}" is new, where "${before}" was recorded`;
}

function otherFault(now: CaseRecord, before: CaseRecord): string {
  const was = before.fault === undefined ? 'no known fault' : `"${before.fault}"`;
  return `${was} reproduced it, and now ${now.fault === undefined ? 'none' : `"${now.fault}"`} does`;
}

function changeOnSameInputs(now: CaseRecord, before: CaseRecord, { isExact }: EntryComparison): string | undefined {
  const change = newSymptom(now, symptomsIn([before])) ?? newMessage(now, before);
  if (change !== undefined || (now.fault !== undefined && now.fault === before.fault)) return change;
  if (now.error !== undefined && before.error !== undefined && now.error > MAX_GROWTH * before.error) {
    return `its error grew from ${formatError(before.error)} to ${formatError(now.error)}`;
  }
  const ofRatio = (isExact && growth(now.ratio, before.ratio)) || 1;
  if (ofRatio > MAX_GROWTH)
    return `its ratio grew from ${formatRatio(before.ratio ?? 0)} to ${formatRatio(now.ratio ?? 0)}`;
  // Which of several faults that fit is named depends on the other cases, so a name alone is no change.
  const hasChanged = [growth(now.error, before.error) ?? 1, ofRatio].some(
    (factor) => Math.max(factor, 1 / factor) > SAME_ERROR,
  );
  return hasChanged && now.fault !== before.fault ? otherFault(now, before) : undefined;
}

/** A relative error is large by luck where terms cancel, and a ratio where they are exact. Luck does not raise both. */
function isFarLarger(now: CaseRecord, all: readonly CaseRecord[]): boolean {
  const factors = (['error', 'ratio'] as const).flatMap((figure) => growth(now[figure], worst(all, figure)) ?? []);
  const limit = factors.length === 1 ? MAX_GROWTH_BY_LUCK ** 2 : MAX_GROWTH_BY_LUCK;
  return factors.length > 0 && factors.every((factor) => factor > limit);
}

function changeOnOtherInputs(
  entry: KnownFailure,
  outcome: TrackedCase,
  comparison: EntryComparison,
): string | undefined {
  const now = recordOf(outcome, comparison.seed);
  const all = Object.values(entry.seen ?? {});
  const before = entry.seen?.[outcome.id];
  const faults = [...all.map(({ fault }) => fault), ...(entry.rivals ?? [])];
  const isSameFault = now.fault !== undefined && [now.fault, ...outcome.rivals].some((name) => faults.includes(name));
  const ofAll = symptomsIn(all);
  const mayBeNaN =
    isSameFault || ofAll.some((each) => NOT_FINITE.includes(each)) || (!before && outcome.params.poison === 'nan');
  const known = [
    ...(before ? symptomsIn([before]) : ofAll),
    ...(ofAll.includes('wrong') ? OF_VALUES.filter((each) => mayBeNaN || !NOT_FINITE.includes(each)) : []),
  ];
  const change =
    newSymptom(now, known) ?? (outcome.result.status === 'error' ? newMessage(now, before ?? {}) : undefined);
  if (change !== undefined || isSameFault) return change;
  if (isFarLarger(now, all)) return 'its error is far larger than any that was recorded';
  const wasNamed = before?.fault !== undefined && outcome.result.suite === 'op' && comparison.isWhole;
  return wasNamed && now.fault !== undefined ? otherFault(now, before) : undefined;
}

function hasSameInputs(before: CaseRecord, { seed }: EntryComparison): boolean {
  // A race gives other outputs on the same inputs too.
  return (before.seed ?? 0) === seed && before.fault !== 'race';
}

/** How this case fails in a way that the entry does not record. */
export function changeIn(entry: KnownFailure, outcome: TrackedCase, comparison: EntryComparison): string | undefined {
  if (entry.flaky || entry.seen === undefined) return undefined;
  const before = entry.seen[outcome.id];
  if (before === undefined || !hasSameInputs(before, comparison))
    return changeOnOtherInputs(entry, outcome, comparison);
  return changeOnSameInputs(recordOf(outcome, comparison.seed), before, comparison);
}

/** Under other inputs one case says little, but the recorded cases together do. */
export function driftOf(
  { seen = {} }: KnownFailure,
  failures: readonly TrackedCase[],
  comparison: EntryComparison,
): string | undefined {
  const pairs = failures.flatMap((outcome) => {
    const before = seen[outcome.id];
    return before && !hasSameInputs(before, comparison) ? [{ before, now: recordOf(outcome, comparison.seed) }] : [];
  });
  const factors = pairs.flatMap(({ now, before }) => growth(now.error, before.error) ?? []);
  const factor = factors.length < MIN_CASES_FOR_A_MEDIAN ? 1 : (median(factors) as number);
  if (factor > MAX_GROWTH_BY_LUCK) return `their errors are ${formatRatio(factor)} times those recorded`;
  const named = pairs.filter(({ before }) => before.fault !== undefined);
  const isLost = comparison.isWhole && named.length >= MIN_CASES_FOR_A_MEDIAN && named.every(({ now }) => !now.fault);
  return isLost ? `the recorded fault, "${named[0].before.fault}", no longer reproduces them` : undefined;
}

/** The entry with these failures on record. A record that still fits stays, so that the file does not churn. */
export function withRecords(
  entry: KnownFailure,
  failures: readonly TrackedCase[],
  comparison: EntryComparison,
): KnownFailure {
  const records = failures.map((outcome): [string, CaseRecord] => {
    const [before, now] = [entry.seen?.[outcome.id], recordOf(outcome, comparison.seed)];
    if (before === undefined) return [outcome.id, now];
    const fitsBothWays =
      hasSameInputs(before, comparison) &&
      before.as === now.as &&
      (changeOnSameInputs(now, before, comparison) ?? changeOnSameInputs(before, now, comparison)) === undefined;
    // A part of the cases, perhaps under another seed, replaces only what it contradicts.
    const stillFits = !comparison.isWhole && changeIn(entry, outcome, comparison) === undefined;
    return [outcome.id, fitsBothWays || stillFits ? before : now];
  });
  const [seen, rivals] = comparison.isWhole ? [] : [entry.seen, entry.rivals];
  const names = distinct([...(rivals ?? []), ...failures.flatMap((outcome) => outcome.rivals)]).sort();
  return {
    ...entry,
    rivals: names.length > 0 ? names : undefined,
    seen: { ...seen, ...Object.fromEntries(records) },
  };
}
