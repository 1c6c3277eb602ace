import { worstOf } from '@opdiff/harness/recorder';
import type { Finding, Result } from '@opdiff/harness/report';
import { groupsOf, kernelKey, keyOf, ranByKernel } from './overview.ts';

function causeKey(finding: Finding): string {
  const { suite, status, fault, reason, smallest } = finding;
  if (suite !== 'op') return keyOf(kernelKey(finding), smallest, reason);
  // Errors whose messages differ only in their numbers are one error.
  const message = status === 'error' ? reason.split('\n')[0].replace(/\d+/g, '#') : undefined;
  return keyOf(kernelKey(finding), status, fault, message);
}

/** The product of the whole numbers in the id: enough to tell which of two shrunk cases is smaller. */
function caseSize({ smallest }: Finding): number {
  const sizes = smallest.match(/(?<==)\d+(?=,|$)/g) ?? [];
  return sizes.reduce((product, size) => product * (Number(size) + 1), 1);
}

/** Shards find one bug several times. It is reported once, with the smallest case that any of them reached. */
export function mergeFindings(
  all: readonly Finding[],
  ordered: readonly Result[],
): { findings: Finding[]; results: Result[] } {
  const results = ordered.map((result) => ({ ...result }));
  const ran = ranByKernel(results);
  const merged = groupsOf(all, causeKey).map((same) => {
    const [best] = same.toSorted((a, b) => caseSize(a) - caseSize(b));
    const ids = new Set(same.flatMap(({ cases }) => cases));
    const ofKernel = ran.get(kernelKey(best)) ?? [];
    const members = ofKernel.filter((result) => ids.has(result.case));
    const position = results.indexOf(members[0]);
    if (best.suite !== 'op') return { finding: best, position };
    for (const member of members) member.smallest = best.smallest;
    const largestFirst = same.toSorted((a, b) => b.cases.length - a.cases.length);
    const failsWhen = largestFirst.find((each) => each.failsWhen)?.failsWhen;
    const diagnosis = best.diagnosis ?? largestFirst.find((each) => each.diagnosis)?.diagnosis;
    const worstId = worstOf(members)?.case;
    const worst = same.find((each) => each.worst?.case === worstId)?.worst;
    return {
      finding: {
        ...best,
        cases: members.map((member) => member.case),
        total: ofKernel.length,
        worst,
        failsWhen,
        diagnosis,
      },
      position,
    };
  });
  return { findings: merged.sort((a, b) => a.position - b.position).map(({ finding }) => finding), results };
}
