import { GPU, type Gpu, type RawTexture, StrictKernel, type TextureClass } from '../gpu-js.ts';
import type { ValueTexture } from './value-texture.ts';

/** gpu.js exports no class of texture. A kernel knows the one for its output once it is built. */
function textureClass(gl: WebGL2RenderingContext, axes: number): TextureClass {
  const settings = { context: gl, canvas: gl.canvas, output: Array(axes).fill(1), precision: 'single', pipeline: true };
  const kernel = new StrictKernel('function () { return 0; }', settings);
  kernel.build();
  kernel.destroy();
  return kernel.TextureConstructor;
}

/** Stock gpu.js on the device's context, for users' kernels. */
export class StockGpuJs {
  readonly gpu: Gpu;
  private readonly gl: WebGL2RenderingContext;
  /** For one, two and three axes. */
  private readonly classes: readonly TextureClass[];

  constructor(gl: WebGL2RenderingContext) {
    this.gl = gl;
    this.gpu = new GPU({ canvas: gl.canvas, context: gl, mode: 'webgl2' });
    this.gpu.Kernel = StrictKernel;
    this.classes = [1, 2, 3].map((axes) => textureClass(gl, axes));
  }

  /** Shows a texture of ours as one of gpu.js. It stays ours: deleting the result frees nothing. */
  lend(values: ValueTexture, shape: readonly number[]): RawTexture {
    const { gl } = this;
    const output = shape.toReversed();
    return new this.classes[shape.length - 1]({
      texture: values.texture,
      size: values.size,
      output,
      dimensions: [...output, 1, 1].slice(0, 3),
      context: gl,
      internalFormat: gl.R32F,
      textureFormat: gl.RED,
      kernel: { getRawValueFramebuffer: () => values.framebuffers[0], deleteTexture: () => {} },
    });
  }
}
