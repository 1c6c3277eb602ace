// What the op, model and contract suites share: how they record results, say how to repeat one, and limit time.
import type { BackendKind } from './device.ts';
import type { Finding, Note, Result, Suite, WorstCase } from './report.ts';
import { type Flags, flagWords, shellCommand } from './shell.ts';
import type { SuiteContext } from './suite.ts';

interface SuiteFacts {
  /** Its place in a report. */
  readonly order: number;
  readonly command: string;
  /** For one case, layer or contract, on top of its work. A GPU may have shaders to compile, in software. */
  readonly baseLimitMs: Readonly<Record<BackendKind, number>>;
}

const SUITES: Readonly<Record<Suite, SuiteFacts>> = {
  op: { order: 0, command: 'run', baseLimitMs: { host: 10_000, webgpu: 30_000, webgl: 30_000 } },
  model: { order: 1, command: 'model', baseLimitMs: { host: 10_000, webgpu: 60_000, webgl: 120_000 } },
  contract: { order: 2, command: 'contracts', baseLimitMs: { host: 120_000, webgpu: 300_000, webgl: 600_000 } },
};

/** Far slower than an interpreter. */
export const SLOWEST_WORK_PER_MS = 500;

/** The time limit without `--timeout`, for work that takes a very slow device `workMs`. */
export function defaultLimitMs(suite: Suite, kind: BackendKind, workMs = 0): number {
  return SUITES[suite].baseLimitMs[kind] + Math.round(workMs);
}

export function isFailure({ status }: Pick<Result, 'status'>): boolean {
  return status === 'fail' || status === 'error';
}

/** A NaN or an infinity is worse than any number. Ratios would not do: on an exact probe, every error's is infinite. */
export function worstOf(failures: readonly Result[]): WorstCase | undefined {
  const isBroken = ({ symptoms = [] }: Result): number =>
    Number(symptoms.includes('nan') || symptoms.includes('infinity'));
  const [worst] = failures
    .filter(({ suite, symptoms }) => suite === 'op' && symptoms?.includes('wrong'))
    .sort((a, b) => isBroken(b) - isBroken(a) || (b.error ?? 0) - (a.error ?? 0));
  if (worst === undefined) return undefined;
  const { reason = '', error, repeat } = worst;
  return { case: worst.case, reason, error: isBroken(worst) ? undefined : error, repeat };
}

/** The failures of one kernel that share a cause, out of `total` cases, told through the first. */
export function findingOf(failures: readonly Result[], total: number): Finding {
  const [{ suite, name, backend, kernel, status, case: smallest, reason = '', diagnosis, repeat = '' }] = failures;
  const cases = [...new Set(failures.map((failure) => failure.case))];
  const told = { smallest, reason, worst: worstOf(failures), diagnosis, repeat };
  return { suite, name, backend, kernel, status: status === 'error' ? status : 'fail', cases, total, ...told };
}

/** Whose results a recorder takes. */
export interface Tested extends Pick<Result, 'suite' | 'backend' | 'kernel'> {
  /** The flags that make a command run it, such as `{ backend: './mine.ts' }`. */
  readonly flags?: Flags;
  /** The checkpoint or preset that it runs. */
  readonly model?: string;
}

/** Records what one suite finds on one backend, or on one of its kernels. */
export class Recorder {
  private readonly context: SuiteContext;
  private readonly tested: Tested;

  constructor(context: SuiteContext, tested: Tested) {
    this.context = context;
    this.tested = tested;
  }

  /** `order` is its place within the suite. */
  result(order: readonly number[], { name, case: id, ...verdict }: Omit<Result, keyof Tested>): Result {
    const { suite, backend, kernel } = this.tested;
    const result = { suite, name, case: id, backend, kernel, ...verdict, order: [SUITES[suite].order, ...order] };
    // An interrupt may have ended the device in mid-case, which is no fault of the kernel's.
    if (!this.context.signal?.aborted) this.context.results.push(result);
    return result;
  }

  finding(finding: Finding): void {
    if (!this.context.signal?.aborted) this.context.findings.push(finding);
  }

  note(kind: Note['kind'], name: string | undefined, text: string): void {
    const { backend, kernel } = this.tested;
    this.context.notes.push({ kind, backend, name, text: kernel ? `${kernel}: ${text}` : text });
  }

  /** The shell command that shows a failure again. `flags` pick its case. */
  repeat(flags: Flags): string {
    const { suite, backend, model, flags: own } = this.tested;
    const { seed, timeoutMs: timeout, repeatFlags, sessions } = this.context;
    const adapterFlags = sessions.find(({ info }) => info.name === backend)?.info.adapterFlags;
    // A path that starts with a dash would be read as a flag.
    const argument = model === undefined ? [] : [model.replace(/^-/, './-')];
    const words = flagWords({ ...own, ...adapterFlags, ...repeatFlags, timeout, seed, ...flags });
    return shellCommand(['opdiff', SUITES[suite].command, ...argument, ...words]);
  }
}
