import { operandsOf } from '@opdiff/harness/case';
import type { Call, Device } from '@opdiff/harness/device';
import type { DType } from '@opdiff/harness/dtype';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { type DeviceProgram, KernelDevice } from '../kernel-device.ts';
import { TextureBuffer } from './buffer.ts';
import { isBuiltin } from './builtin.ts';
import { adapterOf, createContext, takeErrors, timeCopies } from './context.ts';
import { bufferProblem, gpuJsProblem } from './limits.ts';
import { webGlProgram } from './program.ts';
import { Renderer } from './renderer.ts';
import type { GpuTexture, WebGlContext, WebGlModule } from './types.ts';
import { StockGpuJs } from './user/stock-gpu-js.ts';

export interface WebGlOptions {
  /** Gets the context before anything is created on it, and may replace its methods. */
  onContext?(gl: WebGL2RenderingContext): void;
  /** With these, `support` refuses params whose operands fit no texture. Default: such a case fails as it allocates. */
  readonly specs?: readonly OpSpec[];
}

export class WebGlDevice extends KernelDevice<GpuTexture, WebGlContext, TextureBuffer> {
  readonly renderer: Renderer;
  protected readonly tearDown: () => unknown;
  private readonly gl: WebGL2RenderingContext;
  private readonly specs: readonly OpSpec[];
  private stock: StockGpuJs | undefined;

  constructor(module: WebGlModule, gl: WebGL2RenderingContext, specs: readonly OpSpec[]) {
    super(module, { kind: 'webgl', ...adapterOf(gl) });
    this.gl = gl;
    this.specs = specs;
    this.renderer = new Renderer(gl);
    this.tearDown = (): unknown => module.teardown?.({ gpu: this.gpuJs().gpu });
  }

  timeCopy(bytes: number, runs: number): Promise<number> {
    return this.request(() => timeCopies(this.gl, bytes, runs));
  }

  /** Made on first use: gpu.js starts by compiling tests of the driver, which our own kernels do not need. */
  gpuJs(): StockGpuJs {
    this.renderer.yieldToGpuJs();
    this.stock ??= new StockGpuJs(this.gl);
    return this.stock;
  }

  protected newBuffer(bytes: number, dtype: DType): TextureBuffer {
    return new TextureBuffer(this.gl, dtype, bytes);
  }

  protected newProgram(): DeviceProgram {
    return webGlProgram(this);
  }

  protected override async destroy(): Promise<void> {
    this.renderer.destroy();
    await this.stock?.gpu.destroy();
    this.gl.getExtension('WEBGL_lose_context')?.loseContext();
  }

  /** On a lost context everything fails, with messages that hide the cause. Nor may a flag be left for the next case. */
  protected override async checked<T>(work: () => T | Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      takeErrors(this.gl);
      throw error;
    }
  }

  protected override sizeProblem(call: Pick<Call, 'op' | 'kernel' | 'params'>): string | undefined {
    const spec = this.specs.find(({ name }) => name === call.op);
    if (spec === undefined) return undefined;
    const ours = isBuiltin(this.kernels.find(call));
    const side: number = this.gl.getParameter(this.gl.MAX_TEXTURE_SIZE);
    const problems = operandsOf(spec, call.params).map(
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
    await module.setup?.({ gpu: device.gpuJs().gpu });
    return device;
  } catch (error) {
    await device.close(true);
    throw error;
  }
}
