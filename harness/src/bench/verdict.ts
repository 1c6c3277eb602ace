import type { Case } from '../case.ts';
import { messageOf, UsageError } from '../errors.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import { runTrial } from '../trial/trial.ts';
import type { TrialOptions } from '../trial/trial-rules.ts';
import type { BenchOutcome } from './record.ts';

/** Why a kernel gets no time for a case, or nothing if its result is right. The case is drawn only if it is supported. */
export async function objection(
  kernel: TestedKernel,
  testCase: Case,
  draw: () => DrawnCase,
  options: TrialOptions,
): Promise<BenchOutcome | undefined> {
  const [answer] = await kernel.ask([testCase]);
  if ('reason' in answer) return { status: 'skip', reason: answer.reason };
  const { status, reason } = await runTrial(kernel, draw(), answer.precision, options);
  return status === 'pass' ? undefined : { status, reason };
}

/** A backend that throws, crashes or hangs loses one figure, and the run goes on. */
export function errorOutcome(error: unknown): BenchOutcome {
  if (error instanceof UsageError) throw error;
  return { status: 'error', reason: messageOf(error) };
}
