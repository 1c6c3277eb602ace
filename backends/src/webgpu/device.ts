import type { Call, Device, Program, ProgramId, Support, Variables, View } from '@opdiff/harness/device';
import { BackendAbsent, messageOf } from '@opdiff/harness/errors';
import type { Params } from '@opdiff/harness/params';
import { KernelDevice } from '../kernel-device.ts';
import type { GpuBuffer } from './buffers.ts';
import { isBuiltin } from './builtin.ts';
import { adapterFacts, adapterName } from './connection.ts';
import { sizeProblem } from './limits.ts';
import { createMachine, type GpuState, type MachineOptions } from './machine.ts';
import type { WebGpuContext, WebGpuModule } from './module.ts';
import { claimConnection } from './navigator.ts';
import { WebGpuProgram } from './program.ts';
import { timeCopies, timeOnDevice } from './timing.ts';
import type { GpuOperand } from './widener.ts';

export interface WebGpuOptions extends MachineOptions {
  /** Gets the device before opdiff or `setup` creates anything on it. A meter replaces its methods in place. */
  onDevice?(device: GPUDevice, adapter: GPUAdapter): void;
  /** Called when opdiff has made what it needs on the device, and the module is next. */
  beforeSetup?(): void;
}

export class WebGpuDevice extends KernelDevice<GpuOperand, WebGpuContext, GpuBuffer> {
  readonly machine: GpuState;
  protected readonly tearDown: () => unknown;
  /** A shader that `setup` could not compile is a fault of the kernels, so each of their cases reports it. */
  private setupFailure: Error | undefined;

  constructor(module: WebGpuModule, machine: GpuState) {
    const { adapter, device } = machine;
    super(module, { kind: 'webgpu', ...adapterFacts(machine) });
    this.machine = machine;
    this.tearDown = (): unknown => (this.setupFailure ? undefined : module.teardown?.({ adapter, device }));
  }

  async setUp(module: WebGpuModule): Promise<void> {
    const { adapter, device, errors } = this.machine;
    try {
      await module.setup?.({ adapter, device });
    } catch (error) {
      const explained = await errors.explain(error);
      if (explained === error && !(error instanceof GPUPipelineError)) throw error;
      this.setupFailure = new Error(`setup() failed: ${messageOf(explained)}`);
    }
    errors.setAside();
  }

  /** Whether a built-in kernel narrows its operands depends on the adapter, which a module's `precision` cannot see. */
  override async support(op: string, name: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    const answers = await super.support(op, name, candidates);
    return answers.map((answer, index) => {
      if ('reason' in answer) return answer;
      const params = candidates[index];
      const kernel: object = this.kernels.find({ op, kernel: name, params });
      const narrowed = isBuiltin(kernel) ? kernel.narrows?.(params, this.machine.hardware) : undefined;
      return { precision: { ...answer.precision, ...narrowed } };
    });
  }

  time(program: ProgramId, runs: number, variables: Variables = {}): Promise<number | undefined> {
    return this.request(() =>
      timeOnDevice(this.machine, async () => {
        for (let run = 0; run < runs; run++) await this.program(program).run(variables);
      }),
    );
  }

  timeCopy(bytes: number, runs: number): Promise<number> {
    return this.request(() => timeCopies(this.machine, bytes, runs));
  }

  operandOf(view: View): GpuOperand {
    return this.bufferOf(view).operandOf(view);
  }

  protected override sizeProblem(call: Pick<Call, 'op' | 'kernel' | 'params'>): string | undefined {
    return sizeProblem(call.params, this.machine.device.limits, isBuiltin(this.kernels.find(call)));
  }

  protected newBuffer(bytes: number): GpuBuffer {
    return this.machine.buffers.allocate(bytes);
  }

  protected newProgram({ calls }: Program): WebGpuProgram {
    if (this.setupFailure && calls.some((call) => !isBuiltin(this.kernels.find(call)))) throw this.setupFailure;
    return new WebGpuProgram(this);
  }

  protected override destroy(): void {
    this.machine.device.destroy();
  }

  protected override async checked<T>(work: () => T | Promise<T>): Promise<T> {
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
    options.beforeSetup?.();
    await device.setUp(module);
    return device;
  } catch (error) {
    connection.device.destroy();
    throw error;
  }
}
