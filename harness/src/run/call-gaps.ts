// `--from`: how the calls that do not run are reported.
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { Recorder } from '../recorder.ts';
import type { Session } from '../session.ts';
import type { SuiteContext } from '../suite.ts';
import type { CallPlan, Gap } from './call-plan.ts';

/** After the cases of any kernel. */
const LAST_RANK = 2 ** 16;

export function describeGap({ testCase, stage, cuts = [] }: Gap): string {
  const instead = cuts.length === 0 ? '' : `, run as ${cuts.map(({ id }) => id).join(' and ')}`;
  return `${testCase.id} (${stage})${instead}`;
}

/** A skip for each, and for each reason a note that lists them. `order` is the op's and the backend's place. */
export async function reportGaps(
  context: SuiteContext,
  calls: CallPlan,
  session: Session,
  spec: OpSpec,
  order: readonly number[],
): Promise<void> {
  const recorderOf = ({ kernel }: Gap): Recorder =>
    new Recorder(context, { suite: 'op', backend: session.info.name, kernel });
  const groups = new Map<string, Gap[]>();
  for (const [index, gap] of (await calls.gapsOf(session, spec)).entries()) {
    const { testCase, kernel, reason } = gap;
    const skip = { name: spec.name, case: testCase.id, status: 'skip', reason } as const;
    recorderOf(gap).result([...order, LAST_RANK, index], skip);
    cached(groups, JSON.stringify([kernel, reason]), () => []).push(gap);
  }
  for (const gaps of groups.values()) {
    const [first] = gaps;
    const text = [first.reason, ...gaps.map(describeGap)].join('\n');
    recorderOf(first).note(first.absent ? 'absent' : 'not covered', spec.name, text);
  }
}
