import { DAMAGE_DIAGNOSES } from '@opdiff/harness/run/damage';
import { formatRatio } from '@opdiff/reports/words';
import { FAR_LARGER, type KnownFailure, SEVERALFOLD, type Signature } from './expectations.ts';
import type { Outcome } from './track.ts';

/** Two digits: more would change with every adapter. */
export function rounded(ratio: number | undefined): number | undefined {
  return ratio === undefined ? undefined : Number(ratio.toPrecision(2));
}

export function median(figures: readonly number[]): number | undefined {
  return figures.toSorted((a, b) => a - b)[figures.length >> 1];
}

function medianRatio(failures: readonly Outcome[]): number | undefined {
  return median(failures.flatMap(({ result }) => result.ratio ?? []));
}

function overBudget(failures: readonly Outcome[]): Map<string, number> {
  const worst = new Map<string, number>();
  for (const { counter, count, budget } of failures.flatMap(({ result }) => result.measures ?? [])) {
    if (count > budget) worst.set(counter, Math.max(count, worst.get(counter) ?? 0));
  }
  return worst;
}

/** The known fault that reproduces this case's output. */
export function matchedFault({ fault, result }: Outcome): string | undefined {
  return result.diagnosis === undefined ? undefined : fault;
}

export function signatureOf(failures: readonly Outcome[]): Signature {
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
function hasOtherCause({ fault, ratio }: Signature, failures: readonly Outcome[]): boolean {
  const matched = failures.flatMap((failure) => matchedFault(failure) ?? []);
  if (fault === undefined || matched.includes(fault)) return false;
  return ratio === undefined ? matched.length === 0 : rounded(medianRatio(failures)) !== ratio;
}

/** The fault of an entry says whether its cases wrote where they must not, or only gave wrong values. */
function newKind({ fault, ratio }: Signature, failures: readonly Outcome[]): string | undefined {
  if (fault === undefined ? ratio === undefined : fault in DAMAGE_DIAGNOSES) return undefined;
  const damage = failures.map(({ result }) => result.symptoms?.find((symptom) => symptom in DAMAGE_DIAGNOSES));
  if (damage.every(Boolean)) return `"${damage[0]}" is new, where wrong values were recorded`;
  const allNaN = ratio !== undefined && failures.every(({ result }) => result.symptoms?.includes('nan'));
  return allNaN && failures.length > 1 ? 'they all give NaN, where finite values were recorded' : undefined;
}

/** How the failures together differ, for the worse, from those that were recorded. */
export function worsening(recorded: KnownFailure, failures: readonly Outcome[], isSameSeed = true): string | undefined {
  const { fault, ratio, counts, seen } = recorded;
  const grown = counts && [...overBudget(failures)].find(([counter, count]) => count > (counts[counter] ?? 0));
  if (grown) return `${grown[0]} grew from ${counts[grown[0]] ?? 'within budget'} to ${grown[1]}`;
  if (isSameSeed && hasOtherCause(recorded, failures))
    return `the recorded fault, "${fault}", no longer reproduces them`;
  const now = medianRatio(failures);
  if (ratio !== undefined && now !== undefined && now > (isSameSeed ? SEVERALFOLD : FAR_LARGER ** 2) * ratio) {
    return `their median ratio grew from ${formatRatio(ratio)} to ${formatRatio(now)}`;
  }
  return seen === undefined ? newKind(recorded, failures) : undefined;
}
