import type { Case } from '../case.ts';
import type { Device } from '../device.ts';
import { asOwnWork } from '../session.ts';
import type { CaseStore } from './case-store.ts';
import type { DrawnCase } from './draw.ts';
import { type Execution, launch } from './execute.ts';
import type { TestedKernel } from './kernel.ts';
import { bindingsOf, isSmall, limitMsOf, type TrialOptions } from './trial-rules.ts';

/** Enough to keep a device busy through a slow reference. */
const MAX_CASES_QUEUED = 12;
/** Enough to keep the harness busy while a device compiles a shader. */
const MAX_CASES_PREPARED = 64;

interface Queued {
  readonly turn: number;
  readonly execution: Promise<Execution>;
}

/**
 * Keeps a device and the harness both at work on one kernel's cases. The device is given the coming cases before it
 * has answered, in their usual order. While the harness waits, it draws later cases and computes their references.
 * Answers are still awaited one at a time, each within its own limit, so a crash or a hang is laid to its own case.
 */
export class Lookahead {
  private readonly kernel: TestedKernel;
  private readonly store: CaseStore;
  private readonly cases: readonly Case[];
  private readonly options: TrialOptions;
  private turn = 0;
  private nextToPrepare = 0;
  /** Runs that `device` has been given and whose answers nobody has taken, oldest first. */
  private queue: Queued[] = [];
  private device: Device | undefined;
  /** Settles when the last run in the queue has given all its commands. */
  private lastLaunch: Promise<unknown> = Promise.resolve();

  constructor(kernel: TestedKernel, store: CaseStore, cases: readonly Case[], options: TrialOptions) {
    this.kernel = kernel;
    this.store = store;
    this.cases = cases;
    this.options = options;
  }

  /** Queues up to `count` cases, from this turn's on. */
  beginTurn(turn: number, count: number): void {
    this.turn = turn;
    this.nextToPrepare = Math.max(this.nextToPrepare, turn + 1);
    this.forgetLostDevice();
    const { device } = this;
    if (!device?.pipelined) return;
    const end = Math.min(turn + Math.min(count, MAX_CASES_QUEUED), this.cases.length);
    for (let next = (this.queue.at(-1)?.turn ?? turn - 1) + 1; next < end; next++) {
      const mayQueue = isSmall(this.cases[next]) && this.kernel.knownPrecision(this.cases[next]) !== undefined;
      const drawn = mayQueue ? this.draw(next) : undefined;
      if (drawn === undefined) return;
      for (const widenBindings of bindingsOf(drawn, this.options)) this.enqueue(device, next, drawn, widenBindings);
    }
  }

  /** The answer to this turn's next run, if the device has been given it. */
  takeLaunched(): Promise<Execution> | undefined {
    this.forgetLostDevice();
    return this.queue[0]?.turn === this.turn ? this.queue.shift()?.execution : undefined;
  }

  /** A case that threw or was given up leaves runs behind. Whatever they do must not be laid to the next case. */
  async endTurn(): Promise<void> {
    for (;;) {
      const execution = this.takeLaunched();
      if (execution === undefined) return;
      const limitMs = limitMsOf(this.kernel, this.cases[this.turn], this.options);
      await this.kernel.session.use(limitMs, () => execution).catch(() => {});
    }
  }

  /** Prepares later cases one by one, and hears the answer between them. */
  async workUntil<T>(answer: Promise<T>): Promise<T> {
    const prepareOne = (): void => {
      if (asOwnWork(() => this.prepareNext())) timer = setTimeout(prepareOne);
    };
    let timer = setTimeout(prepareOne);
    try {
      return await answer;
    } finally {
      clearTimeout(timer);
    }
  }

  /** What a lost device was given runs again on the next one, in its own turn. */
  private forgetLostDevice(): void {
    if (this.device === this.kernel.session.current) return;
    this.device = this.kernel.session.current;
    this.queue = [];
    this.lastLaunch = Promise.resolve();
  }

  private enqueue(device: Device, turn: number, drawn: DrawnCase, widenBindings: boolean): void {
    const options = { kernel: this.kernel.info.name, widenBindings };
    const launched = this.lastLaunch.then(() => launch(this.kernel.adapt(device), drawn, options));
    const execution = launched.then((run) => run.execution);
    // Failures are heard in their turn.
    execution.catch(() => {});
    this.lastLaunch = launched.catch(() => {});
    this.queue.push({ turn, execution });
  }

  /** False if no case is left, or there is no room for it. */
  private prepareNext(): boolean {
    const end = Math.min(this.turn + MAX_CASES_PREPARED, this.cases.length);
    const drawn = this.nextToPrepare < end ? this.draw(this.nextToPrepare) : undefined;
    if (drawn === undefined) return false;
    this.nextToPrepare++;
    const precision = this.kernel.knownPrecision(drawn);
    if (precision !== undefined && drawn.hasOneAnswer) {
      unlessItThrows(() => drawn.expected(this.kernel.arithmetic(drawn, precision)));
    }
    return true;
  }

  private draw(turn: number): DrawnCase | undefined {
    return unlessItThrows(() => this.store.drawAhead(this.cases[turn]));
  }
}

/** A spec that throws does so again in the case's own turn, and is not taken for the running kernel's error. */
function unlessItThrows<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
