import type { BufferId, Device, DeviceInfo, Program, ProgramId, Support, Variables } from '@opdiff/harness/device';
import type { DType } from '@opdiff/harness/dtype';
import { DeviceLost } from '@opdiff/harness/errors';
import type { Params } from '@opdiff/harness/params';
import { KernelTable } from '../kernel-table.ts';
import type { KernelContext } from '../module.ts';
import { HostBuffer } from './buffer.ts';
import type { HostArray, HostModule } from './kernel.ts';
import { HostProgram } from './program.ts';

function existing<Value>(values: Map<number, Value>, id: number, kind: string): Value {
  const value = values.get(id);
  if (value === undefined) throw new Error(`there is no ${kind} ${id}`);
  return value;
}

/** Runs each command at once, or, while an asynchronous one is under way, behind it. */
class HostDevice implements Device {
  readonly info: DeviceInfo;
  private readonly module: HostModule;
  private readonly kernels: KernelTable<HostArray, KernelContext>;
  private readonly setupContext: object;
  private readonly buffers = new Map<BufferId, HostBuffer>();
  private readonly programs = new Map<ProgramId, HostProgram>();
  private lastId = 0;
  private closed = false;
  /** Settles when the commands that wait or are under way have finished. */
  private backlog: Promise<void> | undefined;
  /** What commands without a result have thrown since the last promise. */
  private failures: unknown[] = [];

  constructor(module: HostModule, setupContext: object) {
    this.module = module;
    this.setupContext = setupContext;
    this.kernels = new KernelTable(module);
    const kernels = this.kernels.infos();
    this.info = { name: module.name, kind: 'host', adapter: 'host processor', software: false, kernels };
  }

  support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    return this.request(() => this.kernels.support(op, kernel, candidates));
  }

  allocate(_dtype: DType, bytes: number): BufferId {
    const id = ++this.lastId;
    this.command(() => this.buffers.set(id, new HostBuffer(bytes)));
    return id;
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    this.command(() => this.buffer(buffer).write(offset, bytes));
  }

  read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.request(() => this.buffer(buffer).read(offset, length));
  }

  release(buffer: BufferId): void {
    this.command(() => this.buffers.delete(buffer));
  }

  prepare(program: Program): Promise<ProgramId> {
    return this.request(async () => {
      const id = ++this.lastId;
      this.programs.set(id, await HostProgram.prepare(program, this.kernels, (buffer) => this.buffer(buffer)));
      return id;
    });
  }

  run(program: ProgramId, variables?: Variables): Promise<void> {
    return this.request(() => existing(this.programs, program, 'program').run(variables));
  }

  discard(program: ProgramId): void {
    this.command(() => this.programs.delete(program));
  }

  async close(force = false): Promise<void> {
    if (!force) await this.backlog;
    if (this.closed) return;
    this.closed = true;
    this.buffers.clear();
    this.programs.clear();
    if (!force) await this.module.teardown?.(this.setupContext);
  }

  private buffer(id: BufferId): HostBuffer {
    return existing(this.buffers, id, 'buffer');
  }

  private command(action: () => unknown): void {
    const attempt = (): void => {
      try {
        if (!this.closed) action();
      } catch (error) {
        this.failures.push(error);
      }
    };
    if (this.backlog === undefined) attempt();
    else this.holdUntil(this.backlog.then(attempt));
  }

  private request<Result>(action: () => Result | Promise<Result>): Promise<Result> {
    if (this.backlog !== undefined) return this.holdUntil(this.backlog.then(() => this.answer(action)));
    try {
      const result = this.answer(action);
      return result instanceof Promise ? this.holdUntil(result) : Promise.resolve(result);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private answer<Result>(action: () => Result): Result {
    if (this.closed) throw new DeviceLost(`${this.info.name} is closed`);
    if (this.failures.length === 0) return action();
    const [cause] = this.failures;
    this.failures = [];
    throw cause;
  }

  /** Makes later commands wait for this one. */
  private holdUntil<Result>(work: Promise<Result>): Promise<Result> {
    const finish = (): void => {
      if (this.backlog === backlog) this.backlog = undefined;
    };
    const backlog: Promise<void> = work.then(finish, finish);
    this.backlog = backlog;
    return work;
  }
}

/** The device of a `host` module, whose kernels work on typed arrays in this process. */
export async function createHostDevice(module: HostModule): Promise<Device> {
  const setupContext = {};
  await module.setup?.(setupContext);
  return new HostDevice(module, setupContext);
}
