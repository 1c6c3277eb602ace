import { isBlock } from '../block/block-spec.ts';
import { describeStage, resultProvesNothing, suppliedOutputs } from '../block/verdict.ts';
import { BackendAbsent, DeviceHung, DeviceLost, messageOf, UsageError } from '../errors.ts';
import type { Tensors } from '../fault.ts';
import type { Arithmetic, Precision } from '../precision.ts';
import { bytesOf } from '../tensor.ts';
import { type DamageKind, firstDifference } from './damage.ts';
import type { DrawnCase } from './draw.ts';
import { type Execution, execute } from './execute.ts';
import { describeJudgement, type Judgement, judge, provesNothing } from './judge.ts';
import type { TestedKernel } from './kernel.ts';
import type { Lookahead } from './lookahead.ts';
import { bindingsOf, limitMsOf, type TrialOptions } from './trial-rules.ts';

export type ErrorSymptom = 'threw' | 'crashed' | 'hung';
export type Symptom = 'wrong' | 'unstable' | DamageKind | ErrorSymptom;

/** What came of running one case on one kernel. */
export type Trial =
  | {
      readonly status: 'error';
      readonly symptom: ErrorSymptom;
      readonly reason: string;
      readonly judgement?: undefined;
    }
  | (Judged & { readonly status: 'pass'; readonly reason?: undefined; readonly symptom?: undefined })
  | (Judged & { readonly status: 'skip'; readonly reason: string; readonly symptom?: undefined })
  | (Judged & { readonly status: 'fail'; readonly reason: string; readonly symptom: Symptom });

interface Judged {
  readonly judgement: Judgement;
  readonly arithmetic: Arithmetic;
  /** A repeat gave other bits. */
  readonly unstable: boolean;
  /** Each kind with its operand, as `input-changed:x`. */
  readonly damage: readonly string[];
}

function sameBits(a: Tensors, b: Tensors): boolean {
  return Object.keys(a).every(
    (name) => firstDifference(bytesOf(a[name]), bytesOf(b[name])) === a[name].data.byteLength,
  );
}

function errorTrial(error: unknown): Trial {
  const reason = messageOf(error) || 'threw without a message';
  if (error instanceof DeviceHung) return { status: 'error', symptom: 'hung', reason };
  // A backend that does not start again costs a process for each case, as a crash does.
  const isGone = error instanceof DeviceLost || error instanceof BackendAbsent;
  return { status: 'error', symptom: isGone ? 'crashed' : 'threw', reason };
}

function verdictOn(
  kernel: TestedKernel,
  drawn: DrawnCase,
  runs: Execution[],
  arithmetic: Arithmetic,
  options: TrialOptions,
): Trial {
  const unstable = runs.length > 1 && !sameBits(runs[0].outputs, runs[1].outputs);
  const distinctRuns = unstable ? runs : runs.slice(0, 1);
  const block = isBlock(drawn.spec);
  const judgements = distinctRuns.map((run) => {
    const outputs = block && kernel.program === undefined ? suppliedOutputs(drawn, run.outputs) : run.outputs;
    return judge(outputs, drawn.expectedFor(outputs, arithmetic));
  });
  const judgement = judgements.find(({ wrong }) => wrong > 0) ?? judgements[0];
  const allDamage = runs.flatMap((run) => run.damage);
  const judged = {
    judgement,
    arithmetic,
    unstable,
    damage: [...new Set(allDamage.map(({ kind, operand }) => `${kind}:${operand}`))],
  };
  const [damage] = allDamage;
  if (damage !== undefined) return { ...judged, status: 'fail', symptom: damage.kind, reason: damage.reason };
  if (judgement.wrong > 0) {
    const reason = block ? describeStage(judgement) : describeJudgement(judgement);
    return { ...judged, status: 'fail', symptom: 'wrong', reason };
  }
  if (unstable && options.deterministic) {
    return { ...judged, status: 'fail', symptom: 'unstable', reason: 'a repeat of the case gave different bits' };
  }
  if (block ? resultProvesNothing(drawn, judgement) : provesNothing(judgement)) {
    return { ...judged, status: 'skip', reason: 'no evidence: at the declared precision, zeros would pass too' };
  }
  return { ...judged, status: 'pass' };
}

/** The reference's own failure is ours or the spec's to mend, never the backend's. */
function computeReference(drawn: DrawnCase, arithmetic: Arithmetic): void {
  try {
    drawn.expected(arithmetic);
  } catch (error) {
    throw new UsageError(`the reference of ${drawn.spec.name} threw on ${drawn.id}: ${messageOf(error)}`, {
      cause: error,
    });
  }
}

/** Runs a case and judges it. With `ahead`, the device may have been given it already. */
export async function runTrial(
  kernel: TestedKernel,
  drawn: DrawnCase,
  precision: Precision,
  options: TrialOptions,
  ahead?: Lookahead,
): Promise<Trial> {
  const arithmetic = kernel.arithmetic(drawn, precision);
  const limitMs = limitMsOf(kernel, drawn, options);
  const runs: Execution[] = [];
  try {
    for (const widenBindings of bindingsOf(drawn, options)) {
      // A block's reference starts from the kernel's own stages, so it has to wait for them.
      const meanwhile = isBlock(drawn.spec) ? undefined : (): void => computeReference(drawn, arithmetic);
      const execution = kernel.use(limitMs, async (device) => {
        const launched = ahead?.takeLaunched();
        if (launched === undefined)
          return execute(device, drawn, { kernel: kernel.info.name, widenBindings, meanwhile });
        meanwhile?.();
        return launched;
      });
      runs.push(await (ahead?.workUntil(execution) ?? execution));
    }
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return errorTrial(error);
  }
  return verdictOn(kernel, drawn, runs, arithmetic, options);
}
