import { DeviceLost } from '@opdiff/harness/errors';
import { createTexture, type Rectangle, rectanglesOf, type Surface, squareShift } from './surface.ts';

/** Every WebGL2 device has textures of 2¹¹ a side. Larger buffers go on in further layers. */
export const SIDE_SHIFT = 11;
const SIDE = 1 << SIDE_SHIFT;

export const LAYER_TEXELS = SIDE * SIDE;

/** One layer short of 1 GiB, at which SwiftShader loses the context. Byte addresses then fit a GLSL int too. */
export const MAX_TEXELS = 63 * LAYER_TEXELS;

/** Any two words would do: no texel can equal both. */
const UNREAD_MARKS = [0x5ca1ab1e, 0x0ddba115];

/** Near square, since fragments are shaded two by two. Whole rows where possible, so that one call reads it all. */
function widthShift(texels: number): number {
  const square = Math.min(squareShift(texels), SIDE_SHIFT);
  const dividing = Math.min(square, Math.log2(texels & -texels));
  return texels >> dividing <= SIDE ? dividing : square;
}

/** 32-bit words in an integer texture, which keeps every bit on every device. It starts as zeros. */
export class Storage implements Surface {
  readonly holds = 'bits';
  readonly layerRows = SIDE;
  readonly texture: WebGLTexture;
  readonly shift: number;
  readonly framebuffers: readonly WebGLFramebuffer[];
  private readonly gl: WebGL2RenderingContext;

  constructor(gl: WebGL2RenderingContext, wanted: number) {
    if (wanted > MAX_TEXELS) throw new Error(`a texture holds up to ${MAX_TEXELS} texels, not ${wanted}`);
    const texels = Math.max(wanted, 1);
    this.gl = gl;
    this.shift = widthShift(texels);
    const rows = Math.ceil(texels / (1 << this.shift));
    const layers = Math.ceil(rows / SIDE);
    this.texture = createTexture(gl, gl.TEXTURE_2D_ARRAY);
    gl.texStorage3D(gl.TEXTURE_2D_ARRAY, 1, gl.R32UI, 1 << this.shift, Math.min(rows, SIDE), layers);
    this.framebuffers = Array.from({ length: layers }, (_, layer) => {
      const framebuffer = gl.createFramebuffer();
      gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
      gl.framebufferTextureLayer(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, this.texture, 0, layer);
      return framebuffer;
    });
  }

  write(first: number, words: Uint32Array): void {
    const { gl } = this;
    gl.bindTexture(gl.TEXTURE_2D_ARRAY, this.texture);
    let done = 0;
    for (const { layer, x, y, width, height } of rectanglesOf(this, first, words.length)) {
      gl.texSubImage3D(
        gl.TEXTURE_2D_ARRAY,
        0,
        x,
        y,
        layer,
        width,
        height,
        1,
        gl.RED_INTEGER,
        gl.UNSIGNED_INT,
        words,
        done,
      );
      done += width * height;
    }
  }

  read(first: number, count: number): Uint32Array {
    const words = new Uint32Array(count);
    let done = 0;
    for (const rectangle of rectanglesOf(this, first, count)) {
      const end = done + rectangle.width * rectangle.height;
      this.readSurely(rectangle, words.subarray(done, end));
      done = end;
    }
    return words;
  }

  /** When the GPU process dies, reads leave their array as it was for a while before WebGL says so. */
  private readSurely(rectangle: Rectangle, words: Uint32Array): void {
    for (const mark of UNREAD_MARKS) {
      words[0] = mark;
      this.readRectangle(rectangle, words);
      if (words[0] !== mark) return;
    }
    throw new DeviceLost('the WebGL context is lost: a read gave nothing');
  }

  private readRectangle({ layer, x, y, width, height }: Rectangle, words: Uint32Array): void {
    const { gl } = this;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.framebuffers[layer]);
    if (readsOneChannel(gl)) {
      gl.readPixels(x, y, width, height, gl.RED_INTEGER, gl.UNSIGNED_INT, words);
      return;
    }
    const channels = new Uint32Array(4 * words.length);
    channels[0] = words[0];
    gl.readPixels(x, y, width, height, gl.RGBA_INTEGER, gl.UNSIGNED_INT, channels);
    for (let i = 0; i < words.length; i++) words[i] = channels[4 * i];
  }
}

const oneChannel = new WeakMap<WebGL2RenderingContext, boolean>();

/** WebGL promises only reads of four channels. Asking costs a round trip, so it is done once. */
function readsOneChannel(gl: WebGL2RenderingContext): boolean {
  const answer =
    oneChannel.get(gl) ??
    (gl.getParameter(gl.IMPLEMENTATION_COLOR_READ_FORMAT) === gl.RED_INTEGER &&
      gl.getParameter(gl.IMPLEMENTATION_COLOR_READ_TYPE) === gl.UNSIGNED_INT);
  oneChannel.set(gl, answer);
  return answer;
}
