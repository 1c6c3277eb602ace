import { Ledger } from './ledger.ts';
import type { DeviceMeter } from './meter.ts';

type Gl = WebGL2RenderingContext;
type Observers = Parameters<Ledger['watch']>[1];

const DRAWS = ['drawArrays', 'drawElements', 'drawArraysInstanced', 'drawElementsInstanced', 'drawRangeElements'];
const SIZED_FORMAT = /^(R|RG|RGB|RGBA)(8|16|32)(F|I|UI)?$/;
/** For unsized and packed formats. */
const USUAL_TEXEL_BYTES = 4;

function sizedFormats(gl: Gl): Map<unknown, number> {
  const sizes = new Map<unknown, number>();
  for (const name of Object.keys(Object.getPrototypeOf(gl))) {
    const [, channels, bits] = SIZED_FORMAT.exec(name) ?? [];
    if (channels !== undefined) sizes.set(Reflect.get(gl, name), (channels.length * Number(bits)) / 8);
  }
  return sizes;
}

/** The bytes of so many texels on the host's side. Zero if they go to or come from a buffer on the device. */
function hostBytes(gl: Gl, texels: number, format: unknown, data: unknown): number {
  if (!ArrayBuffer.isView(data)) return 0;
  const byChannels = [
    [gl.RED, gl.RED_INTEGER, gl.ALPHA, gl.LUMINANCE],
    [gl.RG, gl.RG_INTEGER, gl.LUMINANCE_ALPHA],
    [gl.RGB, gl.RGB_INTEGER],
  ];
  const channels = byChannels.findIndex((formats: unknown[]) => formats.includes(format)) + 1 || 4;
  return texels * channels * (data as Uint8Array).BYTES_PER_ELEMENT;
}

function product(sizes: readonly unknown[]): number {
  return sizes.reduce((total: number, size) => total * (typeof size === 'number' ? size : 0), 1);
}

class GlWatcher {
  readonly ledger = new Ledger();
  private readonly gl: Gl;
  private readonly texelBytes: ReadonlyMap<unknown, number>;
  private hasDrawn = false;

  constructor(gl: Gl) {
    this.gl = gl;
    this.texelBytes = sizedFormats(gl);
    const { ledger } = this;
    const draw = (): void => {
      this.hasDrawn = true;
      ledger.add('dispatches');
    };
    ledger.watch(gl, {
      ...this.textureObservers(2),
      ...this.textureObservers(3),
      ...this.bufferObservers(),
      ...Object.fromEntries(DRAWS.map((name) => [name, draw])),
      deleteTexture: (_: undefined, texture: WebGLTexture) => ledger.free(texture),
      linkProgram: () => ledger.add('pipelines'),
      createFramebuffer: () => ledger.add('bind_groups'),
      createVertexArray: () => ledger.add('bind_groups'),
      flush: () => this.submit(),
      finish: () => this.submit(),
      readPixels: (_: undefined, ...[, , width, height, format, , data]: unknown[]) =>
        this.readback(hostBytes(gl, product([width, height]), format, data)),
    });
  }

  /** WebGL has no command buffers: a submission is whatever sends earlier draws on their way. */
  private submit(): void {
    if (this.hasDrawn) this.ledger.add('submissions');
    this.hasDrawn = false;
  }

  private readback(bytes: number): void {
    if (bytes === 0) return;
    this.submit();
    this.ledger.readback(bytes);
  }

  private upload(bytes: number): void {
    if (bytes > 0) this.ledger.upload(bytes);
  }

  /** The object that is bound to a target: `TEXTURE_2D` has it under `TEXTURE_BINDING_2D`. */
  private boundTo(target: unknown): unknown {
    const { gl } = this;
    const bindings = new Map<unknown, GLenum>([
      [gl.TEXTURE_2D, gl.TEXTURE_BINDING_2D],
      [gl.TEXTURE_3D, gl.TEXTURE_BINDING_3D],
      [gl.TEXTURE_2D_ARRAY, gl.TEXTURE_BINDING_2D_ARRAY],
      [gl.ARRAY_BUFFER, gl.ARRAY_BUFFER_BINDING],
      [gl.ELEMENT_ARRAY_BUFFER, gl.ELEMENT_ARRAY_BUFFER_BINDING],
      [gl.UNIFORM_BUFFER, gl.UNIFORM_BUFFER_BINDING],
      [gl.PIXEL_PACK_BUFFER, gl.PIXEL_PACK_BUFFER_BINDING],
      [gl.PIXEL_UNPACK_BUFFER, gl.PIXEL_UNPACK_BUFFER_BINDING],
      [gl.COPY_READ_BUFFER, gl.COPY_READ_BUFFER_BINDING],
      [gl.COPY_WRITE_BUFFER, gl.COPY_WRITE_BUFFER_BINDING],
      [gl.TRANSFORM_FEEDBACK_BUFFER, gl.TRANSFORM_FEEDBACK_BUFFER_BINDING],
    ]);
    return gl.getParameter(bindings.get(target) ?? gl.TEXTURE_BINDING_CUBE_MAP);
  }

  /** The 2D and 3D calls differ only in how many offsets and sizes they take. */
  private textureObservers(axes: 2 | 3): Observers {
    const allocate = (_: undefined, ...[target, , sized, ...sizes]: unknown[]): void => {
      const texel = this.texelBytes.get(sized) ?? USUAL_TEXEL_BYTES;
      this.ledger.allocate(this.boundTo(target), texel * product(sizes.slice(0, axes)));
    };
    const upload = (sizes: readonly unknown[], [format, , data]: readonly unknown[]): void =>
      this.upload(hostBytes(this.gl, product(sizes), format, data));
    return {
      [`texStorage${axes}D`]: allocate,
      [`texImage${axes}D`]: (_: undefined, ...args: unknown[]) => {
        allocate(_, ...args);
        upload(args.slice(3, 3 + axes), args.slice(4 + axes));
      },
      [`texSubImage${axes}D`]: (_: undefined, ...args: unknown[]) =>
        upload(args.slice(2 + axes, 2 + 2 * axes), args.slice(2 + 2 * axes)),
    };
  }

  private bufferObservers(): Observers {
    const bytesOf = (data: ArrayBufferView, offset = 0, length = 0): number => {
      const unit = (data as Uint8Array).BYTES_PER_ELEMENT ?? 1;
      return length > 0 ? length * unit : data.byteLength - offset * unit;
    };
    return {
      bufferData: (_: undefined, target: GLenum, data: number | ArrayBufferView | null, _use: GLenum, ...part: []) => {
        const given = typeof data === 'number' || data === null ? 0 : bytesOf(data, ...part);
        this.ledger.allocate(this.boundTo(target), typeof data === 'number' ? data : given);
        this.upload(given);
      },
      bufferSubData: (_: undefined, _target: GLenum, _at: number, ...source: Parameters<typeof bytesOf>) =>
        this.upload(bytesOf(...source)),
      getBufferSubData: (_: undefined, _target: GLenum, _at: number, ...into: Parameters<typeof bytesOf>) =>
        this.readback(bytesOf(...into)),
      deleteBuffer: (_: undefined, buffer: WebGLBuffer) => this.ledger.free(buffer),
    };
  }
}

/** Counts what is done on this one context, from now until `stop`. */
export function meterWebGlContext(gl: WebGL2RenderingContext): DeviceMeter {
  return new GlWatcher(gl).ledger;
}
