import { operandsOf } from '@opdiff/harness/case';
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
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Params } from '@opdiff/harness/params';
import { CommandQueue, existing } from '../command-queue.ts';
import { KernelTable } from '../kernel-table.ts';
import { TextureBuffer } from './buffer.ts';
import { isBuiltin } from './builtin.ts';
import { adapterOf, createContext, takeErrors } from './context.ts';
import { timeCopies } from './copy-probe.ts';
import { bufferProblem, gpuJsProblem } from './limits.ts';
import { type Resources, WebGlProgram } from './program.ts';
import { Renderer } from './renderer.ts';
import type { GpuTexture, WebGlContext, WebGlModule } from './types.ts';
import { Workbench } from './user/workbench.ts';

export interface WebGlOptions {
  /** Gets the context before anything is created on it, and may replace its methods. */
  onContext?(gl: WebGL2RenderingContext): void;
  /** With these, `support` refuses params whose operands fit no texture. Default: such a case fails as it allocates. */
  readonly specs?: readonly OpSpec[];
}

class WebGlDevice implements Device, Resources {
  readonly info: DeviceInfo;
  readonly kernels: KernelTable<GpuTexture, WebGlContext>;
  readonly renderer: Renderer;
  private readonly gl: WebGL2RenderingContext;
  private readonly module: WebGlModule;
  private readonly specs: readonly OpSpec[];
  private readonly queue: CommandQueue;
  private readonly buffers = new Map<BufferId, TextureBuffer>();
  private readonly programs = new Map<ProgramId, WebGlProgram>();
  private stock: Workbench | undefined;
  private lastId = 0;

  constructor(module: WebGlModule, gl: WebGL2RenderingContext, specs: readonly OpSpec[]) {
    this.gl = gl;
    this.module = module;
    this.specs = specs;
    this.kernels = new KernelTable(module);
    this.renderer = new Renderer(gl);
    this.queue = new CommandQueue(module.name);
    this.info = { name: module.name, kind: 'webgl', ...adapterOf(gl), kernels: this.kernels.infos() };
  }

  support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    return this.queue.request(() =>
      this.kernels.support(op, kernel, candidates).map((answer, index) => {
        const reason = 'reason' in answer ? undefined : this.sizeProblem(op, kernel, candidates[index]);
        return reason === undefined ? answer : { reason };
      }),
    );
  }

  unknownReads(op: string, kernel: string | undefined): Promise<UnknownReads> {
    return this.kernels.reads.unknownReads(op, kernel);
  }

  allocate(dtype: DType, bytes: number): BufferId {
    const id = ++this.lastId;
    this.queue.command(() => this.buffers.set(id, new TextureBuffer(this.gl, dtype, bytes)));
    return id;
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    this.queue.command(() => this.buffer(buffer).write(offset, bytes));
  }

  read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.queue.request(() => {
      const bytes = this.buffer(buffer).read(offset, length);
      // Asking for errors waits for the device, so it is done only where we wait anyway.
      const errors = takeErrors(this.gl);
      if (errors.length > 0) throw new Error(`WebGL reports ${errors.join(' and ')}`);
      return bytes;
    });
  }

  release(buffer: BufferId): void {
    this.queue.command(() => {
      this.buffers.get(buffer)?.release();
      this.buffers.delete(buffer);
    });
  }

  prepare(program: Program): Promise<ProgramId> {
    return this.queue.request(async () => {
      const id = ++this.lastId;
      this.programs.set(id, await this.watched(WebGlProgram.prepare(program, this)));
      return id;
    });
  }

  run(program: ProgramId, variables: Variables = {}): Promise<void> {
    return this.queue.request(() => this.watched(existing(this.programs, program, 'program').run(variables)));
  }

  timeCopy(bytes: number, runs: number): Promise<number> {
    return this.queue.request(() => timeCopies(this.gl, bytes, runs));
  }

  discard(program: ProgramId): void {
    this.queue.command(() => {
      this.programs.get(program)?.discard();
      this.programs.delete(program);
    });
  }

  async close(force = false): Promise<void> {
    if (!(await this.queue.close(force))) return;
    try {
      if (!force) await this.callHook('teardown');
    } finally {
      for (const program of this.programs.values()) program.discard();
      for (const buffer of this.buffers.values()) buffer.release();
      this.renderer.destroy();
      await this.stock?.gpu.destroy();
      this.gl.getExtension('WEBGL_lose_context')?.loseContext();
    }
  }

  buffer(id: BufferId): TextureBuffer {
    return existing(this.buffers, id, 'buffer');
  }

  /** Made on first use: gpu.js starts by compiling tests of the driver, which our own kernels do not need. */
  workbench(): Workbench {
    this.renderer.yieldToGpuJs();
    this.stock ??= new Workbench(this.gl);
    return this.stock;
  }

  async callHook(hook: 'setup' | 'teardown'): Promise<void> {
    await this.module[hook]?.({ gpu: this.workbench().gpu });
  }

  /** On a lost context everything fails, with messages that hide the cause. Nor may a flag be left for the next case. */
  private async watched<Result>(work: Promise<Result>): Promise<Result> {
    try {
      return await work;
    } catch (error) {
      takeErrors(this.gl);
      throw error;
    }
  }

  private sizeProblem(op: string, kernel: string | undefined, params: Params): string | undefined {
    const spec = this.specs.find(({ name }) => name === op);
    if (spec === undefined) return undefined;
    const ours = isBuiltin(this.kernels.find({ op, kernel, params, operands: {}, writes: [] }));
    const side: number = this.gl.getParameter(this.gl.MAX_TEXTURE_SIZE);
    const problems = operandsOf(spec, params).map(
      (operand) => bufferProblem(operand) ?? (ours ? undefined : gpuJsProblem(operand, side)),
    );
    return problems.find(Boolean);
  }
}

/** The device of a `webgl` module. It needs a page. */
export async function createWebGlDevice(module: WebGlModule, options: WebGlOptions = {}): Promise<Device> {
  const gl = createContext();
  options.onContext?.(gl);
  const device = new WebGlDevice(module, gl, options.specs ?? []);
  try {
    await device.callHook('setup');
    return device;
  } catch (error) {
    await device.close(true);
    throw error;
  }
}
