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
import { BackendAbsent, messageOf } from '@opdiff/harness/errors';
import type { Params } from '@opdiff/harness/params';
import { CommandQueue, existing } from '../command-queue.ts';
import { KernelTable } from '../kernel-table.ts';
import { isBuiltin } from './builtin.ts';
import { adapterName, isSoftware } from './connection.ts';
import { timeCopies } from './copy-probe.ts';
import { sizeProblem } from './limits.ts';
import { createMachine, type Machine, type MachineOptions } from './machine.ts';
import type { WebGpuContext, WebGpuModule } from './module.ts';
import { claimConnection } from './navigator.ts';
import { PreparedProgram } from './program.ts';
import { timeOnDevice } from './stopwatch.ts';
import type { GpuOperand } from './widener.ts';

export interface WebGpuOptions extends MachineOptions {
  /** Gets the device before opdiff or `setup` creates anything on it. A meter replaces its methods in place. */
  onDevice?(device: GPUDevice, adapter: GPUAdapter): void;
}

const NO_VARIABLES: Variables = {};

class WebGpuDevice implements Device {
  readonly info: DeviceInfo;
  private readonly module: WebGpuModule;
  private readonly machine: Machine;
  private readonly table: KernelTable<GpuOperand, WebGpuContext>;
  private readonly programs = new Map<ProgramId, PreparedProgram>();
  private readonly queue: CommandQueue;
  private lastId = 0;
  /** A shader that `setup` could not compile is a fault of the kernels, so each of their cases reports it. */
  private setupFailure: Error | undefined;

  constructor(module: WebGpuModule, machine: Machine) {
    this.module = module;
    this.machine = machine;
    this.table = new KernelTable(module);
    this.queue = new CommandQueue(module.name);
    const { adapter } = machine;
    const kernels = this.table.infos();
    this.info = {
      name: module.name,
      kind: 'webgpu',
      adapter: adapterName(adapter),
      software: isSoftware(adapter),
      kernels,
    };
  }

  async setUp(): Promise<void> {
    const { adapter, device, errors } = this.machine;
    try {
      await this.module.setup?.({ adapter, device });
    } catch (error) {
      const explained = await errors.explain(error);
      if (explained === error && !(error instanceof GPUPipelineError)) throw error;
      this.setupFailure = new Error(`setup() failed: ${messageOf(explained)}`);
    }
    errors.setAside();
  }

  async support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    return this.table.support(op, kernel, candidates).map((answer, index) => {
      const params = candidates[index];
      const { limits } = this.machine.device;
      if ('reason' in answer || sizeProblem(params, limits, false) === undefined) return answer;
      const found = this.table.find({ op, kernel, params, operands: {}, writes: [] });
      const reason = sizeProblem(params, limits, isBuiltin(found));
      return reason === undefined ? answer : { reason };
    });
  }

  unknownReads(op: string, kernel: string | undefined): Promise<UnknownReads> {
    return this.table.reads.unknownReads(op, kernel);
  }

  allocate(_dtype: DType, bytes: number): BufferId {
    const id = ++this.lastId;
    this.queue.command(() => this.machine.buffers.allocate(id, bytes));
    return id;
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    this.queue.command(() => this.machine.buffers.write(buffer, offset, bytes));
  }

  read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.request(() => this.machine.buffers.read(buffer, offset, length));
  }

  release(buffer: BufferId): void {
    this.queue.command(() => this.machine.buffers.release(buffer));
  }

  prepare(program: Program): Promise<ProgramId> {
    return this.queue.request(async () => {
      if (this.setupFailure && program.calls.some((call) => !isBuiltin(this.table.find(call)))) throw this.setupFailure;
      const prepared = new PreparedProgram(this.machine);
      try {
        await this.checked(() => prepared.prepare(program, this.table));
      } catch (error) {
        prepared.discard();
        throw error;
      }
      this.programs.set(++this.lastId, prepared);
      return this.lastId;
    });
  }

  run(program: ProgramId, variables: Variables = NO_VARIABLES): Promise<void> {
    return this.request(() => this.program(program).run(variables));
  }

  time(program: ProgramId, runs: number, variables: Variables = NO_VARIABLES): Promise<number | undefined> {
    return this.request(() =>
      timeOnDevice(this.machine, async () => {
        for (let run = 0; run < runs; run++) await this.program(program).run(variables);
      }),
    );
  }

  timeCopy(bytes: number, runs: number): Promise<number> {
    return this.request(() => timeCopies(this.machine, bytes, runs));
  }

  discard(program: ProgramId): void {
    this.queue.command(() => {
      this.program(program).discard();
      this.programs.delete(program);
    });
  }

  async close(force = false): Promise<void> {
    if (!(await this.queue.close(force))) return;
    const { adapter, device, buffers } = this.machine;
    try {
      if (!force && this.setupFailure === undefined) await this.module.teardown?.({ adapter, device });
    } finally {
      for (const program of this.programs.values()) program.discard();
      buffers.destroyAll();
      device.destroy();
    }
  }

  private program(id: ProgramId): PreparedProgram {
    return existing(this.programs, id, 'program');
  }

  private request<T>(work: () => Promise<T>): Promise<T> {
    return this.queue.request(() => this.checked(work));
  }

  private async checked<T>(work: () => Promise<T>): Promise<T> {
    const { errors } = this.machine;
    let result: T;
    try {
      result = await work();
    } catch (error) {
      throw await errors.explain(error);
    }
    errors.check();
    return result;
  }
}

/** Starts a backend module on a device of its own, to which `navigator.gpu` then leads. */
export async function createWebGpuDevice(module: WebGpuModule, gpu: GPU, options: WebGpuOptions = {}): Promise<Device> {
  const features = module.features ?? [];
  const connection = await claimConnection(gpu, features);
  try {
    const missing = features.filter((feature) => !connection.device.features.has(feature));
    if (missing.length > 0)
      throw new BackendAbsent(`${adapterName(connection.adapter)} lacks ${missing.join(' and ')}`);
    options.onDevice?.(connection.device, connection.adapter);
    const device = new WebGpuDevice(module, createMachine(connection, options));
    await device.setUp();
    return device;
  } catch (error) {
    connection.device.destroy();
    throw error;
  }
}
