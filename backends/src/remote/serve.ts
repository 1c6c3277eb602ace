import type { BufferId, Call, Device, DeviceInfo, Program, ProgramId } from '@opdiff/harness/device';
import type { DType } from '@opdiff/harness/dtype';
import { mapRecord } from '@opdiff/harness/helpers';
import { existing } from '../command-queue.ts';
import type { Channel } from './channel.ts';
import { Peer, type PeerOptions } from './peer.ts';
import type { Tasks } from './tasks.ts';

export interface ServeOptions extends Pick<PeerOptions, 'explain'> {
  readonly tasks?: Tasks;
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
  task(name: string, args?: unknown): unknown;
  close(): unknown;
}

type Handlers = Readonly<Record<string, { handle(...args: unknown[]): unknown }['handle']>>;

/** After a failure these still run, so that nothing leaks. The other notices would only fail in its wake. */
const CLEAN_UP: readonly string[] = ['release', 'discard'];

/** Frees what has this id of the client's. It is missing if the command that made it failed. */
function drop(ids: Map<number, number>, clientId: number, free: (id: number) => void): void {
  const id = ids.get(clientId);
  ids.delete(clientId);
  if (id !== undefined) free(id);
}

function handlersFor(device: Device, tasks: Tasks, peer: Peer): Record<'notices' | 'requests', Handlers> {
  /** The device's own ids, under those that the client picked. */
  const ids = new Map<number, number>();
  const own = (id: number): number => existing(ids, id, 'buffer or program');
  const withOwnIds = (call: Call): Call => ({
    ...call,
    operands: mapRecord(call.operands, (view) => ({ ...view, buffer: own(view.buffer) })),
  });
  const notices = {
    allocate: (buffer, dtype, bytes) => ids.set(buffer, device.allocate(dtype, bytes)),
    write: (buffer, offset, bytes) => device.write(own(buffer), offset, bytes),
    release: (buffer) => drop(ids, buffer, (id) => device.release(id)),
    prepare: async (id, program) =>
      ids.set(id, await device.prepare({ ...program, calls: program.calls.map(withOwnIds) })),
    run: (id, variables) => device.run(own(id), variables),
    discard: (id) => drop(ids, id, (program) => device.discard(program)),
  } satisfies Notices;
  const requests = {
    hello: () => device.info,
    support: (op, kernel, candidates) => device.support(op, kernel, candidates),
    unknownReads: async (op, kernel) => device.unknownReads?.(op, kernel),
    read: (buffer, offset, length) => device.read(own(buffer), offset, length),
    time: async (id, runs, variables) => device.time?.(own(id), runs, variables),
    timeCopy: async (bytes, runs) => device.timeCopy?.(bytes, runs),
    task: (name, args) => tasks[name](args, (question, details) => peer.request(question, details)),
    close: () => device.close(),
  } satisfies Requests;
  return { notices, requests };
}

/**
 * Runs the commands of a `RemoteDevice` on this device, one after the other, and settles when that client is gone. If
 * the device never starts, the client learns why.
 */
export async function serveDevice(
  starting: Device | Promise<Device>,
  channel: Channel,
  { tasks = {}, explain }: ServeOptions = {},
): Promise<void> {
  const handlers = Promise.resolve(starting).then((device) => handlersFor(device, tasks, peer));
  let queue: Promise<unknown> = handlers.catch(() => {});
  let hasAnswered = false;
  const failures: unknown[] = [];

  async function execute(name: string, args: readonly unknown[]): Promise<unknown> {
    const { notices, requests } = await handlers;
    if (name in requests) {
      hasAnswered = true;
      const earlier = failures.splice(0);
      if (earlier.length > 0 && name !== 'close') throw earlier[0];
      return requests[name](...args);
    }
    // The next kernel may crash or hang, and the answers of the last one must not go down with it.
    if (hasAnswered) await peer.flush().catch(() => {});
    hasAnswered = false;
    try {
      if (failures.length === 0 || CLEAN_UP.includes(name)) await notices[name](...args);
    } catch (error) {
      failures.push(error);
    }
    return undefined;
  }

  function enqueue(name: string, sent: unknown): Promise<unknown> {
    // JSON has turned each argument that was left out into null.
    const args = (sent as unknown[]).map((arg) => arg ?? undefined);
    const result = queue.then(() => execute(name, args));
    queue = result.catch(() => {});
    return result;
  }

  const peer: Peer = new Peer(channel, { handle: enqueue, explain });
  await peer.lost;
}
