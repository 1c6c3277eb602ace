import type {
  BufferId,
  Device,
  DeviceInfo,
  Program,
  ProgramId,
  Support,
  UnknownReads,
  Variables,
} from '@opdiff/harness/device';
import type { DType } from '@opdiff/harness/dtype';
import { BackendBroken, DeviceLost } from '@opdiff/harness/errors';
import type { Params } from '@opdiff/harness/params';
import type { Channel } from './channel.ts';
import { Peer } from './peer.ts';
import type { Notices, Requests } from './serve.ts';
import type { Answers } from './tasks.ts';

const STARTUP_MS = 30_000;
const TEARDOWN_MS = 5_000;
/** Larger transfers go in parts, so that neither side needs one more array of the whole size. */
const TRANSFER_BYTES = 64 * 2 ** 20;

/**
 * A device at the other end of a channel. `prepare` and `run` settle once they are sent, and their failure comes with
 * the next answer, so a case whose reads are issued together costs one round trip.
 */
export class RemoteDevice implements Device {
  // Set by `connect`, the only way to get an instance.
  info!: DeviceInfo;
  readonly pipelined: boolean;
  private readonly channel: Channel;
  private readonly peer: Peer;
  private answers: Answers = {};
  private lastId = 0;

  private constructor(channel: Channel) {
    this.channel = channel;
    this.pipelined = channel.deliversAll === true;
    this.peer = new Peer(channel, { handle: (name, args) => this.answers[name](args) });
  }

  /** Waits for the other side's device. If that fails the channel is closed; a crash or a hang is `BackendBroken`. */
  static async connect(channel: Channel, startupMs = STARTUP_MS): Promise<RemoteDevice> {
    const device = new RemoteDevice(channel);
    try {
      const late = `no answer within ${startupMs} ms (--startup-timeout raises the limit)`;
      device.info = await device.endingAfter(startupMs, late, device.request('hello'));
      return device;
    } catch (error) {
      await device.close(true);
      throw error instanceof DeviceLost ? new BackendBroken(`did not start: ${error.message}`) : error;
    }
  }

  support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    return this.request('support', op, kernel, candidates);
  }

  unknownReads(op: string, kernel: string | undefined): Promise<UnknownReads | undefined> {
    return this.request('unknownReads', op, kernel);
  }

  allocate(dtype: DType, bytes: number): BufferId {
    const buffer = ++this.lastId;
    this.notify('allocate', buffer, dtype, bytes);
    return buffer;
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length; start += TRANSFER_BYTES) {
      this.notify('write', buffer, offset + start, bytes.subarray(start, start + TRANSFER_BYTES));
    }
  }

  async read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    if (length <= TRANSFER_BYTES) return this.request('read', buffer, offset, length);
    const whole = new Uint8Array(length);
    const parts = Array.from({ length: Math.ceil(length / TRANSFER_BYTES) }, async (_, index) => {
      const start = index * TRANSFER_BYTES;
      whole.set(await this.read(buffer, offset + start, Math.min(TRANSFER_BYTES, length - start)), start);
    });
    await Promise.all(parts);
    return whole;
  }

  release(buffer: BufferId): void {
    this.notify('release', buffer);
  }

  async prepare(program: Program): Promise<ProgramId> {
    const id = ++this.lastId;
    this.notify('prepare', id, program);
    await this.peer.flush();
    return id;
  }

  run(id: ProgramId, variables?: Variables): Promise<void> {
    this.notify('run', id, variables);
    return this.peer.flush();
  }

  time(id: ProgramId, runs: number, variables?: Variables): Promise<number | undefined> {
    return this.request('time', id, runs, variables);
  }

  timeCopy(bytes: number, runs: number): Promise<number | undefined> {
    return this.request('timeCopy', bytes, runs);
  }

  discard(id: ProgramId): void {
    this.notify('discard', id);
  }

  /** Runs one of the other side's tasks, after all earlier commands. It may ask for `answers` until the next is given. */
  task(name: string, args?: unknown, answers: Answers = {}): Promise<unknown> {
    this.answers = answers;
    return this.request('task', name, args);
  }

  /** Names the user's own file and line in a call site that a task has reported. */
  locate(site: string): string {
    return this.channel.locate?.(site) ?? site;
  }

  withLastOutput(cause: string): string {
    return this.channel.withLastOutput?.(cause) ?? cause;
  }

  /** Rejects if the teardown throws, crashes or hangs. The other side is ended all the same. */
  async close(force = false): Promise<void> {
    let tornDown = false;
    try {
      if (force || this.peer.loss) return;
      await this.endingAfter(TEARDOWN_MS, `no answer within ${TEARDOWN_MS} ms`, this.request('close'));
      tornDown = true;
    } finally {
      this.peer.end('the device is closed');
      await this.channel.close(!tornDown);
    }
  }

  private async endingAfter<T>(limitMs: number, reason: string, answer: Promise<T>): Promise<T> {
    // The second timer lets an answer through that came while this thread was busy.
    let timer = setTimeout(() => {
      timer = setTimeout(() => this.peer.end(this.withLastOutput(reason)), 1);
    }, limitMs);
    try {
      return await answer;
    } finally {
      clearTimeout(timer);
    }
  }

  private notify<Name extends keyof Notices>(name: Name, ...args: Parameters<Notices[Name]>): void {
    this.peer.notify(name, args);
  }

  private request<Name extends keyof Requests>(
    name: Name,
    ...args: Parameters<Requests[Name]>
  ): Promise<Awaited<ReturnType<Requests[Name]>>> {
    return this.peer.request(name, args) as Promise<Awaited<ReturnType<Requests[Name]>>>;
  }
}
