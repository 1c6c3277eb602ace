import type { BufferId, Device, DeviceInfo, Program, ProgramId } from '@opdiff/harness/device';
import type { DType } from '@opdiff/harness/dtype';
import { mapRecord } from '@opdiff/harness/helpers';
import type { Channel } from './channel.ts';
import { Peer } from './peer.ts';
import type { TaskMessage, Tasks } from './tasks.ts';

export interface ServeOptions {
  readonly tasks?: Tasks;
  /** The text that the client gets for an error. Default: its message. */
  explain?(error: unknown): string;
}

/**
 * Commands that get no answer. The client picks the ids, so it never waits for one. A failure is kept, and is the
 * answer to the next request.
 */
export interface Notices extends Pick<Device, 'write' | 'release' | 'run' | 'discard'> {
  allocate(buffer: BufferId, dtype: DType, bytes: number): unknown;
  prepare(id: ProgramId, program: Program): unknown;
}

export interface Requests extends Required<Pick<Device, 'support' | 'unknownReads' | 'read' | 'time' | 'timeCopy'>> {
  hello(): DeviceInfo;
  task(message: TaskMessage): unknown;
  close(): unknown;
}

type Handlers = Readonly<Record<string, { handle(...args: unknown[]): unknown }['handle'] | undefined>>;

/** After a failure these still run, so that nothing leaks. The other notices would only fail in its wake. */
const CLEAN_UP: readonly string[] = ['release', 'discard'];

/** The device's own ids, under those that the client picked. */
class Ids<Id extends BufferId | ProgramId> extends Map<number, Id> {
  of(clientId: number): Id {
    const id = this.get(clientId);
    if (id === undefined) throw new Error(`no buffer or program has the id ${clientId}`);
    return id;
  }

  /** The id is missing if the command that made it failed. */
  drop(clientId: number, free: (id: Id) => void): void {
    const id = this.get(clientId);
    this.delete(clientId);
    if (id !== undefined) free(id);
  }
}

interface Names {
  readonly buffers: Ids<BufferId>;
  readonly programs: Ids<ProgramId>;
}

function withDeviceIds(program: Program, buffers: Ids<BufferId>): Program {
  const calls = program.calls.map((call) => ({
    ...call,
    operands: mapRecord(call.operands, (view) => ({ ...view, buffer: buffers.of(view.buffer) })),
  }));
  return { ...program, calls };
}

function noticeHandlers(device: Device, { buffers, programs }: Names): Notices {
  return {
    allocate: (buffer, dtype, bytes) => buffers.set(buffer, device.allocate(dtype, bytes)),
    write: (buffer, offset, bytes) => device.write(buffers.of(buffer), offset, bytes),
    release: (buffer) => buffers.drop(buffer, (id) => device.release(id)),
    prepare: async (id, program) => programs.set(id, await device.prepare(withDeviceIds(program, buffers))),
    run: (id, variables) => device.run(programs.of(id), variables),
    discard: (id) => programs.drop(id, (program) => device.discard(program)),
  };
}

function requestHandlers(device: Device, { buffers, programs }: Names, tasks: Tasks, peer: Peer): Requests {
  const runTask = async ({ task, name, args }: TaskMessage): Promise<unknown> => {
    if (!Object.hasOwn(tasks, name)) throw new Error(`this backend has no task "${name}"`);
    const ask = (question: string, details?: unknown): Promise<unknown> =>
      peer.request('ask', { task, name: question, args: details } satisfies TaskMessage);
    return tasks[name](args, ask);
  };
  return {
    hello: () => device.info,
    support: (op, kernel, candidates) => device.support(op, kernel, candidates),
    unknownReads: async (op, kernel) => device.unknownReads?.(op, kernel),
    read: (buffer, offset, length) => device.read(buffers.of(buffer), offset, length),
    time: async (id, runs, variables) => device.time?.(programs.of(id), runs, variables),
    timeCopy: async (bytes, runs) => device.timeCopy?.(bytes, runs),
    task: runTask,
    close: () => device.close(),
  };
}

/** Runs a client's commands one after the other. */
class Server {
  readonly peer: Peer;
  private readonly handlers: Promise<{ notices: Handlers; requests: Handlers }>;
  private queue: Promise<unknown>;
  private hasAnswered = false;
  private failure: { readonly error: unknown } | undefined;

  constructor(starting: Device | Promise<Device>, channel: Channel, { tasks = {}, explain }: ServeOptions) {
    const names: Names = { buffers: new Ids(), programs: new Ids() };
    this.handlers = Promise.resolve(starting).then((device) => ({
      notices: { ...noticeHandlers(device, names) },
      requests: { ...requestHandlers(device, names, tasks, this.peer) },
    }));
    this.queue = this.handlers.catch(() => {});
    this.peer = new Peer(channel, { handle: (name, args) => this.enqueue(name, args), explain });
  }

  private enqueue(name: string, sent: unknown): Promise<unknown> {
    // JSON has turned each argument that was left out into null.
    const args = (sent as unknown[]).map((arg) => arg ?? undefined);
    const result = this.queue.then(() => this.execute(name, args));
    this.queue = result.catch(() => {});
    return result;
  }

  private async execute(name: string, args: readonly unknown[]): Promise<unknown> {
    const { notices, requests } = await this.handlers;
    const notice = notices[name];
    if (notice !== undefined) {
      if (this.hasAnswered) await this.sendAnswers();
      return this.keepFailure(name, () => notice(...args));
    }
    this.hasAnswered = true;
    const failure = this.failure;
    this.failure = undefined;
    if (failure !== undefined && name !== 'close') throw failure.error;
    const request = requests[name];
    if (request === undefined) throw new Error(`unknown command "${name}"`);
    return request(...args);
  }

  /** The next kernel may crash or hang, and the answers of the last one must not go down with it. */
  private async sendAnswers(): Promise<void> {
    this.hasAnswered = false;
    await this.peer.flush().catch(() => {});
  }

  private async keepFailure(name: string, notice: () => unknown): Promise<void> {
    if (this.failure !== undefined && !CLEAN_UP.includes(name)) return;
    try {
      await notice();
    } catch (error) {
      this.failure ??= { error };
    }
  }
}

/** Lets a `RemoteDevice` use this device, and settles when it is gone. If the device never starts, it learns why. */
export async function serveDevice(
  device: Device | Promise<Device>,
  channel: Channel,
  options: ServeOptions = {},
): Promise<void> {
  await new Server(device, channel, options).peer.lost;
}
