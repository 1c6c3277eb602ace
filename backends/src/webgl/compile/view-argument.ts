import { NUMBERED_FORMATS } from '../glsl/formats.ts';
import { type Loader, loaderGlsl, loaderOf } from '../glsl/loaders.ts';
import { type ArgumentSettings, type Uniforms, utils } from '../gpu-js.ts';
import type { TextureView } from '../view.ts';

const PREFIX = 'View:';

/** The name by which gpu.js knows the type of a view. */
export function viewType(view: TextureView): string {
  return PREFIX + loaderOf(view);
}

export function loaderOfType(type: string): Loader | undefined {
  return type.startsWith(PREFIX) ? (type.slice(PREFIX.length) as Loader) : undefined;
}

/** Sets the uniforms that place a view of three axes. */
export function placeView(uniforms: Uniforms, id: string, view: TextureView): void {
  uniforms.setUniform4iv(`${id}View`, [view.offset, ...view.strides]);
  uniforms.setUniform2iv(`${id}Form`, [view.surface.shift, NUMBERED_FORMATS.indexOf(view.dtype)]);
}

export function bindView(uniforms: Uniforms, id: string, unit: number, view: TextureView): void {
  const gl = uniforms.context;
  gl.activeTexture(gl.TEXTURE0 + unit);
  gl.bindTexture(view.surface.holds === 'bits' ? gl.TEXTURE_2D_ARRAY : gl.TEXTURE_2D, view.surface.texture);
  uniforms.setUniform1i(id, unit);
  placeView(uniforms, id, view);
}

/** A view as the argument of a gpu.js kernel: what gpu.js calls a kernel value. */
export class ViewArgument {
  readonly type: string;
  private readonly id: string;
  private readonly kernel: Uniforms;
  private readonly unit: number;

  constructor(_view: TextureView, settings: ArgumentSettings) {
    this.type = settings.type;
    this.id = `user_${utils.sanitizeName(settings.name)}`;
    this.kernel = settings.kernel;
    this.unit = settings.onRequestIndex();
  }

  getSource(view: TextureView): string {
    return loaderGlsl(this.id, loaderOf(view));
  }

  updateValue(view: TextureView): void {
    bindView(this.kernel, this.id, this.unit, view);
  }

  /** gpu.js calls these two for arguments that own a texture. A view owns none. */
  setup(): void {}
  destroy(): void {}
}
