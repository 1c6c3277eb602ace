import { formatRatio } from '@opdiff/reports/words';
import { SEVERALFOLD, type Signature } from './expectations.ts';
import type { Outcome } from './track.ts';

/** Two digits: more would change with every adapter. */
export function rounded(ratio: number | undefined): number | undefined {
  return ratio === undefined ? undefined : Number(ratio.toPrecision(2));
}

function medianRatio(failures: readonly Outcome[]): number | undefined {
  const ratios = failures.flatMap(({ result }) => result.ratio ?? []).sort((a, b) => a - b);
  return ratios[ratios.length >> 1];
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

/** How the failures differ, for the worse, from those that were recorded. */
export function worsening(recorded: Signature, failures: readonly Outcome[]): string | undefined {
  const { fault, ratio, counts } = recorded;
  if (hasOtherCause(recorded, failures)) return `the recorded fault, "${fault}", no longer reproduces them`;
  const median = medianRatio(failures);
  if (ratio !== undefined && median !== undefined && median > SEVERALFOLD * ratio) {
    return `their median ratio grew from ${formatRatio(ratio)} to ${formatRatio(median)}`;
  }
  const grown = counts && [...overBudget(failures)].find(([counter, count]) => count > (counts[counter] ?? 0));
  return grown && `${grown[0]} grew from ${counts[grown[0]] ?? 'within budget'} to ${grown[1]}`;
}
