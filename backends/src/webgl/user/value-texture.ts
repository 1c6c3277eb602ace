import { createTexture, type Surface, squareShift } from '../surface.ts';

/** One f32 a texel: the form in which gpu.js keeps the result of a `pipeline` kernel. */
export class ValueTexture implements Surface {
  readonly holds = 'values';
  readonly texture: WebGLTexture;
  readonly shift: number;
  readonly layerRows: number;
  readonly framebuffers: readonly WebGLFramebuffer[];
  private readonly gl: WebGL2RenderingContext;

  constructor(gl: WebGL2RenderingContext, texels: number) {
    this.gl = gl;
    this.shift = squareShift(texels);
    this.layerRows = Math.max(Math.ceil(texels / 2 ** this.shift), 1);
    this.texture = createTexture(gl, gl.TEXTURE_2D);
    gl.texStorage2D(gl.TEXTURE_2D, 1, gl.R32F, 2 ** this.shift, this.layerRows);
    this.framebuffers = [gl.createFramebuffer()];
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.framebuffers[0]);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, this.texture, 0);
  }

  get size(): readonly [number, number] {
    return [2 ** this.shift, this.layerRows];
  }

  write(values: Float32Array): void {
    const { gl } = this;
    const [width, height] = this.size;
    const texels = new Float32Array(width * height);
    texels.set(values);
    gl.bindTexture(gl.TEXTURE_2D, this.texture);
    gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, width, height, gl.RED, gl.FLOAT, texels);
  }
}
