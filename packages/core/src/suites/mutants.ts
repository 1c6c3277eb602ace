import { findOps } from '@opdiff/harness/case-id';
import { writeAtomically } from '@opdiff/harness/node/output';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { type Scorecard, type ScorecardOptions, scoreVerdicts } from '@opdiff/harness/simulate/scorecard';
import { checkOutputs } from '@opdiff/reports/check-outputs';
import { IS_OURS } from '@opdiff/reports/recognize';

export { isClean } from '@opdiff/harness/simulate/scorecard';
export { renderScorecard } from '@opdiff/reports/scorecard';

const JSON_FILE = 'the --json scorecard';

export interface MutantOptions extends Pick<ScorecardOptions, 'seed' | 'seeds' | 'progress'> {
  /** The built-in ops and the user's. */
  readonly known: readonly OpSpec[];
  /** Default: all. */
  readonly ops: readonly string[];
  readonly json?: string;
}

export async function runMutants({ known, ops, json, ...options }: MutantOptions): Promise<Scorecard> {
  const specs = findOps(ops, known);
  if (json !== undefined)
    await checkOutputs([{ flag: 'json', what: JSON_FILE, path: json, isOurs: IS_OURS.scorecard }]);
  const scorecard = await scoreVerdicts({ ...options, specs });
  if (json !== undefined) await writeAtomically(JSON_FILE, json, `${JSON.stringify(scorecard, undefined, 2)}\n`);
  return scorecard;
}
