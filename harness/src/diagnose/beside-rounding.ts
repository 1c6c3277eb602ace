/** An undeclared rounding fails many cases a little, and then no lost term reproduces the outputs. */
import type { Observation } from './group.ts';
import { describeLostTerms } from './lost-terms.ts';
import type { Investigation } from './reproduce.ts';

/** A relative error that is several steps of bf16. */
const LARGE_ERROR = 1 / 32;
const MAX_RERUNS = 16;
const MAX_WORK = 2 ** 23;

/** Looks for lost terms in the failures that would stand if the kernel declared bf16 throughout. */
export async function describeLostTermsBesideRounding(
  failures: readonly Observation[],
  investigation: Investigation,
): Promise<string | undefined> {
  const errorOf = ({ result }: Observation): number => result.error ?? 0;
  if (investigation.kernel.standIn || failures.every((each) => errorOf(each) > LARGE_ERROR)) return undefined;
  const kernel = investigation.kernel.declaring({ operands: 'bf16', accumulate: 'bf16' });
  const rerun: Investigation['rerun'] = (testCase) => investigation.rerun(testCase, kernel);
  const affordable = failures.filter(({ cost }) => cost <= MAX_WORK).sort((a, b) => errorOf(b) - errorOf(a));
  const standing: Observation[] = [];
  for (const failure of affordable.slice(0, MAX_RERUNS)) {
    if ((await rerun(failure.testCase))?.trial.symptom === 'wrong') standing.push(failure);
  }
  if (standing.length === affordable.length) return undefined;
  const description = await describeLostTerms(standing, { ...investigation, rerun });
  return description && `${description}; the smaller errors may have another cause`;
}
