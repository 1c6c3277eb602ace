import { BackendAbsent, DeviceHung, DeviceLost, messageOf, UsageError } from '../errors.ts';
import type { Tensors } from '../fault.ts';
import type { Arithmetic, Precision } from '../precision.ts';
import { bytesOf, type Tensor } from '../tensor.ts';
import { type DamageKind, firstDifference } from './damage.ts';
import type { DrawnCase } from './draw.ts';
import { type Execution, execute } from './execute.ts';
import { describeFirstStage, describeJudgement, type Judgement, judge, provesNothing } from './judge.ts';
import type { TestedKernel } from './kernel.ts';
import type { Lookahead } from './lookahead.ts';
import { unpack } from './memory.ts';
import { bindingsOf, limitMsOf, type TrialOptions } from './trial-rules.ts';

export type ErrorSymptom = 'threw' | 'crashed' | 'hung';
export type Symptom = 'wrong' | 'unstable' | DamageKind | ErrorSymptom;

/** What came of running one case on one kernel. */
export type TrialResult =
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

function sameBits(a: Tensor, b: Tensor): boolean {
  return firstDifference(bytesOf(a), bytesOf(b)) === a.data.byteLength;
}

/** The outputs, less the optional ones that the kernel left untouched. A stand-in has to write them all. */
function suppliedOutputs({ standIn }: TestedKernel, drawn: DrawnCase, outputs: Tensors): Tensors {
  const supplied = drawn.outputs.filter((operand) => {
    const mayLeave = drawn.spec.operands[operand.name].optional && standIn === undefined;
    return !(mayLeave && sameBits(unpack(operand, operand.image), outputs[operand.name]));
  });
  return Object.fromEntries(supplied.map(({ name }) => [name, outputs[name]]));
}

/** The reference's own failure is ours or the spec's to mend, never the backend's. */
function fromReference<T>(drawn: DrawnCase, compute: () => T): T {
  try {
    return compute();
  } catch (error) {
    throw new UsageError(`the reference of ${drawn.spec.name} threw on ${drawn.id}: ${messageOf(error)}`, {
      cause: error,
    });
  }
}

function errorTrial(error: unknown): TrialResult {
  const reason = messageOf(error) || 'threw without a message';
  if (error instanceof DeviceHung) return { status: 'error', symptom: 'hung', reason };
  // A backend that does not start again costs a process for each case, as a crash does.
  const isGone = error instanceof DeviceLost || error instanceof BackendAbsent;
  return { status: 'error', symptom: isGone ? 'crashed' : 'threw', reason };
}

export function verdictOn(
  kernel: TestedKernel,
  drawn: DrawnCase,
  runs: Execution[],
  arithmetic: Arithmetic,
  options: TrialOptions,
): TrialResult {
  const unstable =
    runs.length > 1 && drawn.outputs.some(({ name }) => !sameBits(runs[0].outputs[name], runs[1].outputs[name]));
  const distinctRuns = unstable ? runs : runs.slice(0, 1);
  const judgements = distinctRuns.map((run) => {
    const outputs = suppliedOutputs(kernel, drawn, run.outputs);
    const expected = fromReference(drawn, () => drawn.expectedFor(outputs, arithmetic));
    return judge(outputs, expected);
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
    const stage = drawn.spec.finalOutput === undefined ? '' : `${describeFirstStage(judgement)}; `;
    const reason = stage + describeJudgement(judgement);
    return { ...judged, status: 'fail', symptom: 'wrong', reason };
  }
  if (unstable && options.deterministic) {
    return { ...judged, status: 'fail', symptom: 'unstable', reason: 'a repeat of the case gave different bits' };
  }
  if (provesNothing(drawn.spec, judgement)) {
    return { ...judged, status: 'skip', reason: 'no evidence: at the declared precision, zeros would pass too' };
  }
  return { ...judged, status: 'pass' };
}

/** Runs a case and judges it. With `ahead`, the device may have been given it already. */
export async function runTrial(
  kernel: TestedKernel,
  drawn: DrawnCase,
  precision: Precision,
  options: TrialOptions,
  ahead?: Lookahead,
): Promise<TrialResult> {
  const arithmetic = kernel.arithmetic(drawn, precision);
  const limitMs = limitMsOf(kernel, drawn, options);
  const meanwhile = (): void => {
    if (drawn.hasOneAnswer) fromReference(drawn, () => drawn.expected(arithmetic));
  };
  const runs: Execution[] = [];
  try {
    for (const widenBindings of bindingsOf(drawn, options)) {
      const execution = kernel.use(limitMs, async (device) => {
        const launched = ahead?.takeLaunched();
        if (launched === undefined)
          return execute(device, drawn, { kernel: kernel.info.name, widenBindings, meanwhile });
        meanwhile();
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
