import { DAMAGE_DIAGNOSES } from '@opdiff/harness/trial/damage';
import { formatRatio } from '@opdiff/reports/words';
import { type KnownFailure, MAX_GROWTH, MAX_GROWTH_BY_LUCK, type Signature } from './expectations.ts';
import type { TrackedCase } from './track.ts';

const THROWN_AT = / \(at .+:\d+\)$/;
const MISPLACES_WRITES = /stride|offset/;

/** Two digits: more would change with every adapter. */
export function rounded(ratio: number | undefined): number | undefined {
  return ratio === undefined ? undefined : Number(ratio.toPrecision(2));
}

export function median(figures: readonly number[]): number | undefined {
  return figures.toSorted((a, b) => a - b)[figures.length >> 1];
}

function medianRatio(failures: readonly TrackedCase[]): number | undefined {
  return median(failures.flatMap(({ result }) => result.ratio ?? []));
}

function overBudget(failures: readonly TrackedCase[]): Map<string, number> {
  const worst = new Map<string, number>();
  for (const { counter, count, budget } of failures.flatMap(({ result }) => result.measures ?? [])) {
    if (count > budget) worst.set(counter, Math.max(count, worst.get(counter) ?? 0));
  }
  return worst;
}

/** The known fault that reproduces this case's output. */
export function matchedFault({ fault, result }: TrackedCase): string | undefined {
  return result.diagnosis === undefined ? undefined : fault;
}

export function signatureOf(failures: readonly TrackedCase[]): Signature {
  const faults = failures.flatMap((failure) => matchedFault(failure) ?? []);
  const share = (fault: string): number => faults.filter((other) => other === fault).length;
  const counts = overBudget(failures);
  return {
    fault: [...new Set(faults)].sort((a, b) => share(b) - share(a))[0],
    ratio: rounded(medianRatio(failures)),
    counts: counts.size === 0 ? undefined : Object.fromEntries(counts),
  };
}

/**
 * Several faults may fit the same outputs, and which is named depends on the cases that a shard sees together. The
 * ratios do not, so another name counts only if they have moved too.
 */
function hasOtherCause({ fault, ratio }: Signature, failures: readonly TrackedCase[]): boolean {
  const matched = failures.flatMap((failure) => matchedFault(failure) ?? []);
  if (fault === undefined || matched.includes(fault)) return false;
  return ratio === undefined ? matched.length === 0 : rounded(medianRatio(failures)) !== ratio;
}

/** What an entry with no case on record still says of the kind of its failures, through its fault, ratio and reason. */
function newKind(
  { fault, ratio, reason }: KnownFailure,
  failures: readonly TrackedCase[],
  isSameSeed: boolean,
): string | undefined {
  const showing = (symptom: string): TrackedCase[] =>
    failures.filter(({ result }) => result.symptoms?.some((each) => each.startsWith(symptom)));
  const stops = ['crashed', 'hung'].find((symptom) => showing(symptom).length === failures.length);
  if (stops && THROWN_AT.test(reason)) return `"${stops}" is new, where a throw was recorded`;

  const mayDamage =
    Object.entries(DAMAGE_DIAGNOSES).some(([kind, text]) => fault === kind || reason === text) ||
    MISPLACES_WRITES.test(fault ?? '');
  const damage = Object.keys(DAMAGE_DIAGNOSES).find((kind) =>
    // Without a fault's name, the entry may have stood for some stray writes among its wrong values.
    fault === undefined ? ratio !== undefined && showing(kind).length === failures.length : showing(kind).length > 0,
  );
  if (damage && !mayDamage) return `"${damage}" is new, where wrong values were recorded`;

  // A NaN has no ratio, so new ones move the median.
  const hasMoved = isSameSeed ? rounded(medianRatio(failures)) !== ratio : medianRatio(failures) === undefined;
  const unexplained = showing('nan').filter(
    (failure) => matchedFault(failure) === undefined && failure.params.poison !== 'nan',
  );
  return ratio !== undefined && hasMoved && unexplained.length > 0
    ? '"nan" is new, where finite values were recorded'
    : undefined;
}

/** How the failures together differ, for the worse, from those that were recorded. */
export function worsening(
  recorded: KnownFailure,
  failures: readonly TrackedCase[],
  isSameSeed = true,
): string | undefined {
  const { fault, ratio, counts, seen } = recorded;
  const grown = counts && [...overBudget(failures)].find(([counter, count]) => count > (counts[counter] ?? 0));
  if (grown) return `${grown[0]} grew from ${counts[grown[0]] ?? 'within budget'} to ${grown[1]}`;
  if (isSameSeed && hasOtherCause(recorded, failures))
    return `the recorded fault, "${fault}", no longer reproduces them`;
  const now = medianRatio(failures);
  if (ratio !== undefined && now !== undefined && now > (isSameSeed ? MAX_GROWTH : MAX_GROWTH_BY_LUCK ** 2) * ratio) {
    return `their median ratio grew from ${formatRatio(ratio)} to ${formatRatio(now)}`;
  }
  return seen === undefined ? newKind(recorded, failures, isSameSeed) : undefined;
}
