import type {
  BufferId,
  Call,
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
import { CommandQueue, existing } from './command-queue.ts';
import { KernelTable } from './kernel-table.ts';
import type { BackendModule } from './module.ts';

const NO_VARIABLES: Variables = {};

/** A device's buffers, under the ids that it gives out. */
export interface Memory {
  allocate(id: BufferId, bytes: number, dtype: DType): void;
  write(id: BufferId, offset: number, bytes: Uint8Array): void;
  read(id: BufferId, offset: number, length: number): Uint8Array | Promise<Uint8Array>;
  release(id: BufferId): void;
}

export interface ReadyProgram {
  run(variables: Variables): Promise<void> | undefined;
  discard?(): void;
}

/** The device of a backend module. Each kind supplies its memory, and a way to prepare programs. */
export abstract class KernelDevice<Operand, Context> implements Device {
  readonly info: DeviceInfo;
  readonly kernels: KernelTable<Operand, Context>;
  protected abstract readonly memory: Memory;
  /** Calls the module's `teardown`. */
  protected abstract readonly tearDown: () => unknown;
  private readonly queue: CommandQueue;
  private readonly programs = new Map<ProgramId, ReadyProgram>();
  private lastId = 0;

  constructor(
    module: BackendModule<Operand, Context, never>,
    facts: Pick<DeviceInfo, 'kind' | 'adapter' | 'software'>,
  ) {
    this.kernels = new KernelTable(module);
    this.queue = new CommandQueue(module.name);
    this.info = { name: module.name, ...facts, kernels: this.kernels.infos() };
  }

  support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    return this.queue.request(() =>
      this.kernels.support(op, kernel, candidates).map((answer, index) => {
        const reason = 'reason' in answer ? undefined : this.sizeProblem?.({ op, kernel, params: candidates[index] });
        return reason === undefined ? answer : { reason };
      }),
    );
  }

  async unknownReads(op: string, kernel: string | undefined): Promise<UnknownReads> {
    return this.kernels.reads.unknownReads(op, kernel);
  }

  allocate(dtype: DType, bytes: number): BufferId {
    const id = ++this.lastId;
    this.queue.command(() => this.memory.allocate(id, bytes, dtype));
    return id;
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    this.queue.command(() => this.memory.write(buffer, offset, bytes));
  }

  read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.request(() => this.memory.read(buffer, offset, length));
  }

  release(buffer: BufferId): void {
    this.queue.command(() => this.memory.release(buffer));
  }

  prepare(program: Program): Promise<ProgramId> {
    return this.queue.request(async () => {
      const id = ++this.lastId;
      this.programs.set(id, await this.compile(program));
      return id;
    });
  }

  run(id: ProgramId, variables = NO_VARIABLES): Promise<void> {
    return this.request(() => this.program(id).run(variables));
  }

  discard(id: ProgramId): void {
    this.queue.command(() => {
      this.programs.get(id)?.discard?.();
      this.programs.delete(id);
    });
  }

  async close(force = false): Promise<void> {
    if (!(await this.queue.close(force))) return;
    try {
      if (!force) await this.tearDown();
    } finally {
      for (const program of this.programs.values()) program.discard?.();
      this.programs.clear();
      await this.destroy();
    }
  }

  protected abstract compile(program: Program): Promise<ReadyProgram>;
  /** Frees all but the programs. */
  protected abstract destroy(): unknown;
  /** Why the device's limits rule out a call that the kernel takes. */
  protected sizeProblem?(call: Pick<Call, 'op' | 'kernel' | 'params'>): string | undefined;

  /** Runs `work`. A GPU's device then throws what its API has to say about it. */
  protected checked<T>(work: () => T | Promise<T>): T | Promise<T> {
    return work();
  }

  protected request<T>(work: () => T | Promise<T>): Promise<T> {
    return this.queue.request(() => this.checked(work));
  }

  protected program(id: ProgramId): ReadyProgram {
    return existing(this.programs, id, 'program');
  }
}
