import { elementCount } from '@opdiff/harness/dtype';
import { cached } from '@opdiff/harness/helpers';
import { bindView, placeView, viewType } from './compile/view-argument.ts';
import { type KernelVariant, ViewKernel } from './compile/view-kernel.ts';
import type { ShaderPlacement, ShaderResult } from './glsl/shaders.ts';
import { type Argument, isView, type Pass, type PassFunction } from './pass.ts';
import { type Rectangle, rectanglesOf } from './surface.ts';
import { type TextureView, threeAxes } from './view.ts';

/** The last of the 16 texture units that WebGL2 promises. Arguments take them from the first. */
const LIST_UNIT = 15;
/** A point costs about as much as this many dropped fragments. Below `FEW_TEXELS`, neither matters. */
const TEXELS_PER_POINT = 16;
const FEW_TEXELS = 1 << 16;

/** A pass, ready to draw. */
export interface Draw {
  readonly kernel: ViewKernel;
  readonly values: readonly unknown[];
  readonly output: TextureView;
  readonly list?: TextureView;
  /** The elements along x, y and z. */
  readonly threads: readonly number[];
  readonly placement: ShaderPlacement;
  readonly bands: readonly Rectangle[];
}

function typeOf(value: Argument): string {
  if (typeof value !== 'object') return typeof value === 'number' ? 'Integer' : 'Boolean';
  return isView(value) ? viewType(value) : 'Float';
}

function uniformOf(value: Argument): unknown {
  if (typeof value !== 'object') return value;
  return isView(value) ? threeAxes(value) : value.real;
}

function resultOf({ surface, dtype }: TextureView): ShaderResult {
  if (surface.holds === 'values') return 'values';
  return dtype === 'i32' ? 'i32' : 'float';
}

/** An axis of one entry may have any stride. Gives it the one that lets a fragment find its coordinates. */
function nested(view: TextureView): TextureView {
  const [depth, height, width] = view.shape;
  const x = width === 1 ? 1 : view.strides[2];
  const y = height === 1 ? width * x : view.strides[1];
  const z = depth === 1 ? height * y : view.strides[0];
  return { ...view, strides: [z, y, x] };
}

function texelsSpanned({ shape, strides }: TextureView): number {
  return shape.reduce((span, size, axis) => span + (size - 1) * strides[axis], 1);
}

function placementOf(output: TextureView): ShaderPlacement {
  const [, height, width] = output.shape;
  const [z, y, x] = output.strides;
  const rowMajor = x === 1 && y >= width && z >= (height - 1) * y + width;
  const sparse = texelsSpanned(output) > TEXELS_PER_POINT * elementCount(output.shape) + FEW_TEXELS;
  return rowMajor && !sparse ? 'rows' : 'points';
}

/** The whole texture rows that a view touches, layer by layer. */
function bandsOf(output: TextureView): Rectangle[] {
  const width = 1 << output.surface.shift;
  const first = Math.floor(output.offset / width) * width;
  const end = Math.ceil((output.offset + texelsSpanned(output)) / width) * width;
  return rectanglesOf(output.surface, first, end - first);
}

/** Compiles passes, each variant of a kernel function once, and draws them. */
export class Renderer {
  readonly gl: WebGL2RenderingContext;
  private readonly kernels = new Map<PassFunction, Map<string, ViewKernel>>();
  /** Our shaders have no attributes, while gpu.js leaves its own in the default vertex array. */
  private readonly noAttributes: WebGLVertexArrayObject;

  constructor(gl: WebGL2RenderingContext) {
    this.gl = gl;
    this.noAttributes = gl.createVertexArray();
  }

  compile(pass: Pass): Draw {
    const output = nested(threeAxes(pass.output));
    const list = pass.list && threeAxes(pass.list);
    const placement = list === undefined ? placementOf(output) : 'listed';
    const values = pass.values.map(uniformOf);
    const variant = { argumentTypes: pass.values.map(typeOf), placement, result: resultOf(output) };
    const threads = [output.shape[2], output.shape[1], list?.shape[2] ?? output.shape[0]];
    const bands = elementCount(threads) === 0 ? [] : bandsOf(output);
    return { kernel: this.kernelFor(pass.kernel, variant, values), values, output, list, threads, placement, bands };
  }

  draw(draws: readonly Draw[]): void {
    this.gl.disable(this.gl.SCISSOR_TEST);
    this.gl.bindVertexArray(this.noAttributes);
    for (const draw of draws) this.drawOne(draw);
  }

  /** Puts back the state that gpu.js sets as it builds a stock kernel, and counts on from then on. */
  yieldToGpuJs(): void {
    const { gl } = this;
    gl.enable(gl.SCISSOR_TEST);
    gl.bindVertexArray(null);
    gl.viewport(0, 0, gl.canvas.width, gl.canvas.height);
  }

  destroy(): void {
    for (const variants of this.kernels.values()) {
      for (const kernel of variants.values()) kernel.destroy();
    }
    this.gl.deleteVertexArray(this.noAttributes);
  }

  private drawOne({ kernel, values, output, list, threads, placement, bands }: Draw): void {
    const { gl } = this;
    kernel.use(values);
    kernel.setUniform3iv('targetShape', threads);
    placeView(kernel, 'target', output);
    if (list !== undefined) bindView(kernel, 'list', LIST_UNIT, list);
    for (const { layer, y, width, height } of bands) {
      gl.bindFramebuffer(gl.FRAMEBUFFER, output.surface.framebuffers[layer]);
      gl.viewport(0, y, width, height);
      kernel.setUniform3iv('band', [layer * output.surface.layerRows + y, y, height]);
      if (placement === 'rows') gl.drawArrays(gl.TRIANGLES, 0, 3);
      else gl.drawArrays(gl.POINTS, 0, elementCount(threads));
    }
  }

  private kernelFor(source: PassFunction, variant: KernelVariant, values: unknown[]): ViewKernel {
    const variants = cached(this.kernels, source, () => new Map());
    return cached(variants, `${variant.placement} ${variant.result} ${variant.argumentTypes}`, () => {
      const kernel = new ViewKernel(this.gl, source.toString(), variant);
      kernel.build(...values);
      return kernel;
    });
  }
}
