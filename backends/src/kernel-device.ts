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
  View,
} from '@opdiff/harness/device';
import { type DType, roundUp } from '@opdiff/harness/dtype';
import { cached } from '@opdiff/harness/helpers';
import type { Params } from '@opdiff/harness/params';
import { typedView } from '@opdiff/harness/tensor';
import { spanOf } from '@opdiff/harness/view';
import { CommandQueue, existing } from './command-queue.ts';
import { KernelTable } from './kernel-table.ts';
import type { BackendModule, KernelObject, Weights } from './module.ts';

const NO_VARIABLES: Variables = {};

export interface DeviceBuffer {
  write(offset: number, bytes: Uint8Array): void;
  read(offset: number, length: number): Uint8Array | Promise<Uint8Array>;
  destroy?(): void;
}

export interface DeviceProgram {
  prepare(program: Program): Promise<void>;
  run(variables: Variables): Promise<void> | undefined;
  /** Also called if `prepare` has failed. */
  discard?(): void;
}

interface HeldBuffer<Buffer> {
  readonly buffer: Buffer;
  readonly bytes: number;
  /** The caller until it releases the buffer, and each prepared program that uses it. */
  holders: number;
  /** What kernels have packed from it since it was last written, by kernel and then by view. */
  readonly packs: Map<object, Map<string, unknown>>;
}

interface HeldProgram {
  readonly program: DeviceProgram;
  readonly buffers: readonly HeldBuffer<DeviceBuffer>[];
}

function letGo(held: HeldBuffer<DeviceBuffer> | undefined): void {
  if (held !== undefined && --held.holders === 0) held.buffer.destroy?.();
}

function free({ program, buffers }: HeldProgram): void {
  program.discard?.();
  buffers.forEach(letGo);
}

/** The device of a backend module. Each kind supplies its buffers and its programs. */
export abstract class KernelDevice<Operand, Context, Buffer extends DeviceBuffer> implements Device {
  readonly info: DeviceInfo;
  readonly kernels: KernelTable<Operand, Context>;
  /** Calls the module's `teardown`. */
  protected abstract readonly tearDown: () => unknown;
  private readonly queue: CommandQueue;
  private readonly buffers = new Map<BufferId, HeldBuffer<Buffer>>();
  private readonly programs = new Map<ProgramId, HeldProgram>();
  private lastId = 0;

  constructor(
    module: BackendModule<Operand, Context, never>,
    facts: Pick<DeviceInfo, 'kind' | 'adapter' | 'software' | 'adapterFlags' | 'subgroupSizes'>,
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
    this.queue.command(() =>
      this.buffers.set(id, { buffer: this.newBuffer(bytes, dtype), bytes, holders: 1, packs: new Map() }),
    );
    return id;
  }

  write(id: BufferId, offset: number, bytes: Uint8Array): void {
    this.queue.command(() => {
      const { buffer, packs } = this.held(id, offset, bytes.length);
      packs.clear();
      buffer.write(offset, bytes);
    });
  }

  read(id: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.request(() => this.held(id, offset, length).buffer.read(offset, length));
  }

  release(id: BufferId): void {
    this.queue.command(() => {
      letGo(this.buffers.get(id));
      this.buffers.delete(id);
    });
  }

  prepare(given: Program): Promise<ProgramId> {
    return this.queue.request(async () => {
      const id = ++this.lastId;
      const program = this.newProgram(given);
      const views = given.calls.flatMap(({ operands }) => Object.values(operands));
      const buffers = views.map((view) => this.held(view.buffer, view.offset, spanOf(view)));
      for (const held of buffers) held.holders++;
      try {
        await this.checked(() => program.prepare(given));
      } catch (error) {
        free({ program, buffers });
        throw error;
      }
      this.programs.set(id, { program, buffers });
      return id;
    });
  }

  run(id: ProgramId, variables = NO_VARIABLES): Promise<void> {
    return this.request(() => this.program(id).run(variables));
  }

  discard(id: ProgramId): void {
    this.queue.command(() => {
      const held = this.programs.get(id);
      if (held !== undefined) free(held);
      this.programs.delete(id);
    });
  }

  async close(force = false): Promise<void> {
    if (!(await this.queue.close(force))) return;
    try {
      if (!force) await this.tearDown();
    } finally {
      this.programs.forEach(free);
      this.programs.clear();
      this.buffers.forEach(letGo);
      this.buffers.clear();
      await this.destroy?.();
    }
  }

  bufferOf({ buffer }: View): Buffer {
    return this.held(buffer).buffer;
  }

  /** What `pack` makes of a copy of the call's `w`, once for each kernel and weight. Nothing if either is missing. */
  async packed(kernel: KernelObject<Operand, Context>, call: Call, pack: (w: Weights) => unknown): Promise<unknown> {
    const { w } = call.operands;
    if (kernel.pack === undefined || w === undefined) return undefined;
    const { buffer, packs } = this.held(w.buffer);
    const byView = cached(packs, kernel, () => new Map());
    const key = JSON.stringify(w);
    if (!byView.has(key)) {
      const bytes = await buffer.read(w.offset, roundUp(spanOf(w), 4));
      byView.set(key, await pack(typedView(w.dtype, bytes.subarray(0, spanOf(w))) as Weights));
    }
    return byView.get(key);
  }

  protected abstract newBuffer(bytes: number, dtype: DType): Buffer;

  protected abstract newProgram(program: Program): DeviceProgram;
  /** Frees all but the programs and the buffers. */
  protected destroy?(): unknown;
  /** Why the device's limits rule out a call that the kernel takes. */
  protected sizeProblem?(call: Pick<Call, 'op' | 'kernel' | 'params'>): string | undefined;

  /** Runs `work`. A GPU's device then throws what its API has to say about it. */
  protected checked<T>(work: () => T | Promise<T>): T | Promise<T> {
    return work();
  }

  protected request<T>(work: () => T | Promise<T>): Promise<T> {
    return this.queue.request(() => this.checked(work));
  }

  protected program(id: ProgramId): DeviceProgram {
    return existing(this.programs, id, 'program').program;
  }

  private held(id: BufferId, offset = 0, length = 0): HeldBuffer<Buffer> {
    const held = existing(this.buffers, id, 'buffer');
    if (offset >= 0 && offset + length <= held.bytes) return held;
    throw new RangeError(`bytes ${offset} to ${offset + length} lie outside a buffer of ${held.bytes}`);
  }
}
