import type { CheckingDevice, Hazard, Watched, WatchSettings } from '../../checker.ts';
import { DeviceHung, DeviceLost, messageOf, saysMachineLacks } from '../../errors.ts';
import type { Tensors } from '../../fault.ts';
import type { Precision } from '../../precision.ts';
import type { Session } from '../../session.ts';
import { valuesOf } from '../../tensor.ts';
import type { DrawnCase } from '../../trial/draw.ts';
import { type Execution, execute } from '../../trial/execute.ts';
import type { TestedKernel } from '../../trial/kernel.ts';
import { type TrialResult, verdictOn } from '../../trial/trial.ts';

/** Steps bound the shaders' work, so only a module's own endless loop takes this long. */
const LIMIT_MS = 120_000;

/** One case on one checking adapter. It has a trial only if it ran to its end, or the module threw. */
export interface WatchedRun {
  /** Those of its further runs with poison too. */
  readonly steps: number;
  readonly watched?: Watched;
  /** The hazards that fail it. */
  readonly faults: readonly Hazard[];
  readonly trial?: TrialResult;
  /** Why the adapter cannot check it. */
  readonly gap?: string;
}

interface Attempt {
  readonly watched: Watched;
  readonly execution?: Execution;
  readonly error?: unknown;
}

export async function hasReadSize(session: Session): Promise<boolean> {
  return (await session.use(LIMIT_MS, (device) => (device as CheckingDevice).watch())).readsSize;
}

function attempt(kernel: TestedKernel, drawn: DrawnCase, settings: WatchSettings): Promise<Attempt> {
  return kernel.session.use(LIMIT_MS, async (device) => {
    const checking = device as CheckingDevice;
    await checking.watch(settings);
    const outcome = await execute(kernel.adapt(device), drawn, { kernel: kernel.info.name }).then(
      (execution) => ({ execution }),
      (error) => (error instanceof DeviceLost ? Promise.reject(error) : { error }),
    );
    // A failed command may leave a further failure for the next request.
    return { ...outcome, watched: await checking.watch().catch(() => checking.watch()) };
  });
}

/** The sign of a zero is no value: poison times zero may have either. */
function differ(a: Tensors, b: Tensors): boolean {
  return Object.keys(a).some((name) => {
    const others = valuesOf(b[name]);
    return valuesOf(a[name]).some((value, index) => value !== others[index] && !Object.is(value, others[index]));
  });
}

/** The reads out of bounds whose values reach an output, which shows when they give something other than zero. */
async function readsThatCount(
  reads: readonly Hazard[],
  changes: (poisoned: WatchSettings['poisoned']) => Promise<boolean>,
): Promise<Hazard[]> {
  if (reads.length === 0 || !(await changes('all'))) return [];
  const counting: Hazard[] = [];
  if (reads.length > 1) for (const read of reads) if (await changes([read.key])) counting.push(read);
  // Two may count only together, as the factors of a product do.
  return (counting.length > 0 ? counting : reads).map((read) => ({
    ...read,
    text: `${read.text}, and the value reaches an output`,
  }));
}

async function runAndJudge(
  kernel: TestedKernel,
  drawn: DrawnCase,
  precision: Precision,
  settings: WatchSettings,
): Promise<WatchedRun> {
  const { watched, execution, error } = await attempt(kernel, drawn, settings);
  const ofKind = (kind: Hazard['kind']): Hazard[] => watched.hazards.filter((hazard) => hazard.kind === kind);
  const faults = [...ofKind('race'), ...ofKind('write out of bounds')];
  let { steps } = watched;
  const gap = watched.notCovered ?? undefined;
  if (gap !== undefined || watched.outOfSteps || saysMachineLacks(error)) return { steps, watched, faults, gap };
  if (execution === undefined)
    return { steps, watched, faults, trial: { status: 'error', symptom: 'threw', reason: messageOf(error) } };
  const changes = async (poisoned: WatchSettings['poisoned']): Promise<boolean> => {
    const again = await attempt(kernel, drawn, { ...settings, poisoned });
    steps += again.watched.steps;
    // Poison may be the bound of a loop, which then runs out of steps and says nothing of the outputs.
    const isWhole = !again.watched.outOfSteps && !again.watched.notCovered;
    return isWhole && again.execution !== undefined && differ(execution.outputs, again.execution.outputs);
  };
  // A race explains whatever else goes wrong, and outputs that change on their own say nothing about poison.
  const reads = faults.length > 0 ? [] : await readsThatCount(ofKind('read out of bounds'), changes);
  if (reads.length > 0 && !(await changes([]))) faults.push(...reads);
  const trial = verdictOn(kernel, drawn, [execution], kernel.arithmetic(drawn, precision), {});
  return { steps, watched, faults, trial };
}

/** Runs a case on a kernel whose session is a checking adapter's, and judges it. */
export function watchedRun(
  kernel: TestedKernel,
  drawn: DrawnCase,
  precision: Precision,
  settings: WatchSettings,
): Promise<WatchedRun> {
  return runAndJudge(kernel, drawn, precision, settings).catch((error) => {
    if (!(error instanceof DeviceLost || error instanceof DeviceHung || saysMachineLacks(error))) throw error;
    return { steps: 0, faults: [], gap: `the checking adapter stopped: ${error.message}` };
  });
}
