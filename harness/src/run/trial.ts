import { isBlock } from '../block/block-spec.ts';
import { describeStage, resultProvesNothing, suppliedOutputs } from '../block/verdict.ts';
import { bytesOfCase, workOf } from '../case.ts';
import { DeviceHung, DeviceLost, messageOf, UsageError } from '../errors.ts';
import type { Tensors } from '../fault.ts';
import type { Arithmetic, Precision } from '../precision.ts';
import { bytesOf } from '../tensor.ts';
import { type DamageKind, firstDifference } from './damage.ts';
import type { DrawnCase } from './draw.ts';
import { type Execution, execute } from './execute.ts';
import { describeJudgement, type Judgement, judge, provesNothing } from './judge.ts';
import type { Lane } from './lane.ts';

/** Larger cases run once: the small ones show races and stray writes as well. */
const MOST_BYTES_REPEATED = 4 * 2 ** 20;
/** A GPU's first case may have a shader to compile, in software. */
const BASE_LIMIT_MS = { host: 10_000, webgpu: 30_000, webgl: 30_000 };
/** Far slower than an interpreter. */
const SLOWEST_WORK_PER_MS = 500;
/** In software, a workgroup with barriers is slow however little it does. Thin cases have up to about this many. */
const MOST_WORKGROUPS = 2 ** 17;
const SLOWEST_WORKGROUP_MS = { host: 0, webgpu: 1, webgl: 0 };

function usualLimitMs(kind: keyof typeof BASE_LIMIT_MS, work: number): number {
  const workgroupsMs = Math.min(work, MOST_WORKGROUPS) * SLOWEST_WORKGROUP_MS[kind];
  return BASE_LIMIT_MS[kind] + workgroupsMs + Math.round(work / SLOWEST_WORK_PER_MS);
}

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
}

export interface TrialOptions {
  readonly timeoutMs?: number;
  /** Other bits on a repeat are a failure. */
  readonly deterministic?: boolean;
  /** Host work to do while the device repeats the case. */
  prepareNext?(): void;
}

function sameBits(a: Tensors, b: Tensors): boolean {
  return Object.keys(a).every(
    (name) => firstDifference(bytesOf(a[name]), bytesOf(b[name])) === a[name].data.byteLength,
  );
}

function errorTrial(error: unknown): Trial {
  const reason = messageOf(error) || 'threw without a message';
  if (error instanceof DeviceHung) return { status: 'error', symptom: 'hung', reason };
  return { status: 'error', symptom: error instanceof DeviceLost ? 'crashed' : 'threw', reason };
}

function verdictOn(
  lane: Lane,
  drawn: DrawnCase,
  runs: Execution[],
  arithmetic: Arithmetic,
  options: TrialOptions,
): Trial {
  const unstable = runs.length > 1 && !sameBits(runs[0].outputs, runs[1].outputs);
  const distinctRuns = unstable ? runs : runs.slice(0, 1);
  const block = isBlock(drawn.spec);
  const judgements = distinctRuns.map((run) => {
    const outputs = block && lane.program === undefined ? suppliedOutputs(drawn, run.outputs) : run.outputs;
    return judge(outputs, drawn.expectedFor(outputs, arithmetic));
  });
  const judgement = judgements.find(({ wrong }) => wrong > 0) ?? judgements[0];
  const judged = { judgement, arithmetic, unstable };
  const damage = runs.find((run) => run.damage)?.damage;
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

/** Runs a case twice: with exact bindings, and then with bindings that let a stray write reach the guard band. */
export async function runTrial(
  lane: Lane,
  drawn: DrawnCase,
  precision: Precision,
  options: TrialOptions,
): Promise<Trial> {
  const { session, kernel } = lane;
  const arithmetic = lane.arithmetic(drawn, precision);
  const limitMs = options.timeoutMs ?? usualLimitMs(session.info.kind, workOf(drawn));
  const repeats = options.deterministic || bytesOfCase(drawn) <= MOST_BYTES_REPEATED;
  // A block's reference starts from the kernel's own stages, so it has to wait for them.
  const firstWork = isBlock(drawn.spec) ? undefined : (): void => computeReference(drawn, arithmetic);
  const runs: Execution[] = [];
  try {
    for (const widenBindings of repeats ? [false, true] : [false]) {
      const meanwhile = widenBindings ? options.prepareNext : firstWork;
      runs.push(
        await lane.use(limitMs, (device) => execute(device, drawn, { kernel: kernel.name, widenBindings, meanwhile })),
      );
    }
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return errorTrial(error);
  }
  return verdictOn(lane, drawn, runs, arithmetic, options);
}
