import type { BufferId, Call, Program, Variables, View } from '@opdiff/harness/device';
import { roundUp } from '@opdiff/harness/dtype';
import { denseStrides, typedView } from '@opdiff/harness/tensor';
import { spanOf } from '@opdiff/harness/view';
import { mapOperands } from '../calls.ts';
import type { KernelTable } from '../kernel-table.ts';
import type { TextureBuffer } from './buffer.ts';
import { isBuiltin, type WebGlKernel } from './builtin.ts';
import { prepareBuiltin } from './builtin-call.ts';
import type { Step } from './call-site.ts';
import type { Renderer } from './renderer.ts';
import { Scratch } from './scratch.ts';
import type { GpuTexture, WebGlContext } from './types.ts';
import { prepareUserCall, shownView } from './user/user-call.ts';
import type { Workbench } from './user/workbench.ts';

/** What a program needs of its device. */
export interface Resources {
  readonly kernels: KernelTable<GpuTexture, WebGlContext>;
  readonly renderer: Renderer;
  buffer(id: BufferId): TextureBuffer;
  workbench(): Workbench;
}

type Weights = Parameters<NonNullable<WebGlKernel['pack']>>[0];

function weightsOf(buffer: TextureBuffer, view: View): Weights {
  const span = spanOf(view);
  return typedView(view.dtype, buffer.read(view.offset, roundUp(span, 4)).subarray(0, span)) as Weights;
}

/** Prepared calls, with the buffers and the temporaries that they use. */
export class WebGlProgram {
  private readonly resources: Resources;
  private readonly scratch: Scratch;
  private readonly buffers = new Set<TextureBuffer>();
  private readonly steps: Step[] = [];

  private constructor(resources: Resources) {
    this.resources = resources;
    this.scratch = new Scratch(resources.renderer.gl);
  }

  static async prepare({ calls }: Program, resources: Resources): Promise<WebGlProgram> {
    const program = new WebGlProgram(resources);
    try {
      for (const call of calls) program.steps.push(await program.stepOf(call));
      return program;
    } catch (error) {
      program.discard();
      throw error;
    }
  }

  async run(variables: Variables): Promise<void> {
    for (const step of this.steps) {
      const pending = step(variables);
      if (pending !== undefined) await pending;
    }
    this.resources.renderer.gl.flush();
  }

  discard(): void {
    this.scratch.destroy();
    for (const buffer of this.buffers) buffer.release();
  }

  private hold(id: BufferId): TextureBuffer {
    const buffer = this.resources.buffer(id);
    if (!this.buffers.has(buffer)) buffer.hold();
    this.buffers.add(buffer);
    return buffer;
  }

  private async stepOf(call: Call): Promise<Step> {
    const { kernels, renderer } = this.resources;
    const kernel = kernels.find(call);
    const views = mapOperands(call, (view) => this.hold(view.buffer).view(view));
    const site = { call, views, renderer, scratch: this.scratch };
    if (isBuiltin(kernel)) return prepareBuiltin(kernel, site);
    const workbench = this.resources.workbench();
    const strides = mapOperands(call, (view) => denseStrides(shownView(this.hold(view.buffer).view(view)).shape));
    const context = { gpu: workbench.gpu, strides };
    const packed = await this.packed(kernel, call, context);
    return prepareUserCall(kernel, site, workbench, { ...context, packed }, kernels.reads);
  }

  private async packed(
    kernel: WebGlKernel,
    { operands: { w }, params }: Call,
    context: WebGlContext,
  ): Promise<unknown> {
    if (kernel.pack === undefined || w === undefined) return undefined;
    const buffer = this.resources.buffer(w.buffer);
    return buffer.packs.once(kernel, w, () => {
      const weights = weightsOf(buffer, w);
      this.resources.renderer.yieldToGpuJs();
      return kernel.pack?.(weights, { ...params }, context);
    });
  }
}
