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
import type { Params } from '@opdiff/harness/params';
import { CommandQueue, existing } from '../command-queue.ts';
import { KernelTable } from '../kernel-table.ts';
import type { KernelContext } from '../module.ts';
import { HostBuffer } from './buffer.ts';
import type { HostArray, HostModule } from './kernel.ts';
import { HostProgram } from './program.ts';

class HostDevice implements Device {
  readonly info: DeviceInfo;
  private readonly module: HostModule;
  private readonly kernels: KernelTable<HostArray, KernelContext>;
  private readonly setupContext: object;
  private readonly buffers = new Map<BufferId, HostBuffer>();
  private readonly programs = new Map<ProgramId, HostProgram>();
  private readonly queue: CommandQueue;
  private lastId = 0;

  constructor(module: HostModule, setupContext: object) {
    this.module = module;
    this.setupContext = setupContext;
    this.queue = new CommandQueue(module.name);
    this.kernels = new KernelTable(module);
    const kernels = this.kernels.infos();
    this.info = { name: module.name, kind: 'host', adapter: 'host processor', software: false, kernels };
  }

  support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    return this.queue.request(() => this.kernels.support(op, kernel, candidates));
  }

  unknownReads(op: string, kernel: string | undefined): Promise<UnknownReads> {
    return this.kernels.reads.unknownReads(op, kernel);
  }

  allocate(_dtype: DType, bytes: number): BufferId {
    const id = ++this.lastId;
    this.queue.command(() => this.buffers.set(id, new HostBuffer(bytes)));
    return id;
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    this.queue.command(() => this.buffer(buffer).write(offset, bytes));
  }

  read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.queue.request(() => this.buffer(buffer).read(offset, length));
  }

  release(buffer: BufferId): void {
    this.queue.command(() => this.buffers.delete(buffer));
  }

  prepare(program: Program): Promise<ProgramId> {
    return this.queue.request(async () => {
      const id = ++this.lastId;
      this.programs.set(id, await HostProgram.prepare(program, this.kernels, (buffer) => this.buffer(buffer)));
      return id;
    });
  }

  run(program: ProgramId, variables?: Variables): Promise<void> {
    return this.queue.request(() => existing(this.programs, program, 'program').run(variables));
  }

  time(id: ProgramId, runs: number, variables?: Variables): Promise<number> {
    return this.queue.request(async () => {
      const program = existing(this.programs, id, 'program');
      const start = performance.now();
      for (let run = 0; run < runs; run++) await program.run(variables);
      return performance.now() - start;
    });
  }

  timeCopy(bytes: number, runs: number): Promise<number> {
    return this.queue.request(() => {
      // Filled, because pages that were never written are not in memory yet.
      const [source, target] = [1, 2].map((value) => new Uint8Array(bytes).fill(value));
      const start = performance.now();
      for (let run = 0; run < runs; run++) target.set(source);
      return performance.now() - start;
    });
  }

  discard(program: ProgramId): void {
    this.queue.command(() => this.programs.delete(program));
  }

  async close(force = false): Promise<void> {
    if (!(await this.queue.close(force))) return;
    this.buffers.clear();
    this.programs.clear();
    if (!force) await this.module.teardown?.(this.setupContext);
  }

  private buffer(id: BufferId): HostBuffer {
    return existing(this.buffers, id, 'buffer');
  }
}

/** The device of a `host` module, whose kernels work on typed arrays in this process. */
export async function createHostDevice(module: HostModule): Promise<Device> {
  const setupContext = {};
  await module.setup?.(setupContext);
  return new HostDevice(module, setupContext);
}
