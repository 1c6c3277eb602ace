import { findOps } from '@opdiff/harness/case-id';
import { writeAtomically } from '@opdiff/harness/node/output';
import { type Scorecard, type ScorecardOptions, scoreVerdicts } from '@opdiff/harness/simulate/scorecard';
import { checkOutputs } from '@opdiff/reports/check-outputs';
import { IS_OURS } from '@opdiff/reports/recognize';
import { type ProjectOptions, projectOps } from '../load/project.ts';

export { isClean } from '@opdiff/harness/simulate/scorecard';
export { renderScorecard } from '@opdiff/reports/scorecard';

const WHAT = 'the --json scorecard';

/** Scores the verdicts on these ops, or with none on all. */
export async function runMutants(
  ops: readonly string[],
  { json, ...project }: ProjectOptions & { readonly json?: string },
  options: Omit<ScorecardOptions, 'specs'>,
): Promise<Scorecard> {
  const specs = findOps(ops, await projectOps(project));
  if (json !== undefined) await checkOutputs([{ flag: 'json', what: WHAT, path: json, isOurs: IS_OURS.scorecard }]);
  const scorecard = await scoreVerdicts({ ...options, specs });
  if (json !== undefined) await writeAtomically(WHAT, json, `${JSON.stringify(scorecard, undefined, 2)}\n`);
  return scorecard;
}
