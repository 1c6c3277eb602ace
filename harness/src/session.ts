import type { Backend, Device, DeviceInfo } from './device.ts';
import { BackendAbsent, BackendStopped, DeviceHung, DeviceLost, messageOf } from './errors.ts';
import type { Note } from './report.ts';

const TICK_MS = 100;

export const NO_RESTART = 'the backend did not start again';

const NO_GUARDS =
  'its client takes no guard bands, so reads and stores before or past an operand went unchecked, as did changes to ' +
  'inputs that it does not report itself. To check them, see "guards" in docs/wire.md';

let ownWorkMs = 0;

/** For work that is done piece by piece while devices are waited for. It holds up their messages, so their limits stop. */
export function asOwnWork<T>(work: () => T): T {
  const start = performance.now();
  try {
    return work();
  } finally {
    ownWorkMs += performance.now() - start;
  }
}

/** Rejects after `limitMs` in which this thread was free to hear an answer: our own work is not the device's time. */
async function withinLimit<T>(work: Promise<T>, limitMs: number): Promise<T> {
  let timer: ReturnType<typeof setInterval> | undefined;
  const expired = new Promise<never>((_, reject) => {
    const tick = Math.min(TICK_MS, limitMs);
    let waited = 0;
    let excused = ownWorkMs;
    timer = setInterval(() => {
      waited += Math.max(0, tick - (ownWorkMs - excused));
      excused = ownWorkMs;
      if (waited > limitMs) reject(new DeviceHung(`hung: no answer within ${limitMs} ms (--timeout raises the limit)`));
    }, tick);
  });
  try {
    return await Promise.race([work, expired]);
  } finally {
    clearInterval(timer);
  }
}

/** A started backend that outlives its devices: after a crash or a hang the next use starts a new one. */
export class Session {
  readonly backend: Backend;
  readonly info: DeviceInfo;
  private device: Device | undefined;
  private ended = false;
  /** The op of a `support` that has not been answered. */
  private askedAbout: string | undefined;
  private readonly hookFailures = new Set<string>();

  private constructor(backend: Backend, device: Device) {
    this.backend = backend;
    this.info = device.info;
    this.device = this.watched(device);
  }

  static async open(backend: Backend): Promise<Session> {
    return new Session(backend, await backend.start());
  }

  /** The device of the last `use`, unless it has been ended. */
  get current(): Device | undefined {
    return this.device;
  }

  /** What no case shows: what the backend cannot check, and what went wrong in ending a device or starting another. */
  get notes(): Note[] {
    const { name: backend, client } = this.info;
    const failures = [...this.hookFailures].map((text): Note => ({ kind: 'hook failed', backend, text }));
    return client?.guards === false ? [{ kind: 'not covered', backend, text: NO_GUARDS }, ...failures] : failures;
  }

  /** Runs `work` on a live device. Starting one does not count against the limit. */
  async use<T>(limitMs: number, work: (device: Device) => Promise<T>): Promise<T> {
    const device = await this.liveDevice();
    try {
      return await withinLimit(work(device), limitMs);
    } catch (error) {
      const op = this.askedAbout;
      this.askedAbout = undefined;
      if (!(error instanceof DeviceLost || error instanceof DeviceHung)) throw error;
      if (error instanceof DeviceHung) {
        // `--timeout` is for cases.
        const cause = op === undefined ? error.message : `no answer within ${limitMs} ms`;
        error.message = device.withLastOutput?.(cause) ?? cause;
      }
      await this.close(true);
      if (op === undefined) throw error;
      throw new BackendStopped(this.backend.source, `it died or hung in supports() of ${op}: ${error.message}`);
    }
  }

  /** Ends the device. A later `use` gets one that remembers nothing. */
  async close(force = false): Promise<void> {
    const device = this.device;
    this.device = undefined;
    this.askedAbout = undefined;
    await device?.close(force).catch((error) => this.hookFailures.add(`teardown() failed: ${messageOf(error)}`));
  }

  /** Swaps the device for one that remembers nothing. Throws `BackendStopped` if none starts. */
  async restart(): Promise<void> {
    await this.close();
    if (!this.ended) await this.liveDevice();
  }

  /** Closes for good: work that is still under way can start no new device. */
  async end(force = false): Promise<void> {
    this.ended = true;
    await this.close(force);
  }

  /** A crash in `supports` belongs to no case, so `use` has to tell it from the others. */
  private watched(device: Device): Device {
    const support = device.support.bind(device);
    device.support = async (op, kernel, candidates) => {
      this.askedAbout = op;
      const answers = await support(op, kernel, candidates);
      this.askedAbout = undefined;
      return answers;
    };
    return device;
  }

  private async startAgain(): Promise<Device> {
    try {
      return this.watched(await this.backend.start());
    } catch (error) {
      if (!(error instanceof BackendAbsent)) throw error;
      const reason = `${NO_RESTART}: ${error.message}`;
      this.hookFailures.add(reason);
      throw new BackendStopped(this.backend.source, reason);
    }
  }

  private async liveDevice(): Promise<Device> {
    if (!this.ended) this.device ??= await this.startAgain();
    if (this.device !== undefined && !this.ended) return this.device;
    await this.close(true);
    throw new DeviceLost('the run has ended');
  }
}
