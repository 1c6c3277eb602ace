import type { Backend, Device, DeviceInfo } from './device.ts';
import { DeviceHung, DeviceLost } from './errors.ts';

const TICK_MS = 100;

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

  private constructor(backend: Backend, device: Device) {
    this.backend = backend;
    this.info = device.info;
    this.device = device;
  }

  static async open(backend: Backend): Promise<Session> {
    return new Session(backend, await backend.start());
  }

  /** The device of the last `use`, unless it has been ended. */
  get current(): Device | undefined {
    return this.device;
  }

  /** Runs `work` on a live device. Starting one does not count against the limit. */
  async use<T>(limitMs: number, work: (device: Device) => Promise<T>): Promise<T> {
    const device = await this.liveDevice();
    try {
      return await withinLimit(work(device), limitMs);
    } catch (error) {
      if (error instanceof DeviceHung) error.message = device.withLastOutput?.(error.message) ?? error.message;
      if (error instanceof DeviceLost || error instanceof DeviceHung) await this.close(true);
      throw error;
    }
  }

  /** Ends the device. A later `use` gets one that remembers nothing. */
  async close(force = false): Promise<void> {
    const device = this.device;
    this.device = undefined;
    await device?.close(force);
  }

  /** Closes for good: work that is still under way can start no new device. */
  async end(force = false): Promise<void> {
    this.ended = true;
    await this.close(force);
  }

  private async liveDevice(): Promise<Device> {
    if (!this.ended) this.device ??= await this.backend.start();
    if (this.device !== undefined && !this.ended) return this.device;
    await this.close(true);
    throw new DeviceLost('the run has ended');
  }
}
