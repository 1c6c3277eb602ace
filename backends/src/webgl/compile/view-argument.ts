import { NUMBERED_FORMATS } from '../glsl/formats.ts';
import { type Loader, loaderGlsl, loaderOf } from '../glsl/loaders.ts';
import { CODE_TYPES, OPERATIONS, SCALE_SLOTS } from '../glsl/scaled.ts';
import { type ArgumentSettings, type Uniforms, utils } from '../gpu-js.ts';
import type { Scaling, TextureView } from '../view.ts';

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

function bindScaling(uniforms: Uniforms, id: string, units: readonly number[], scaling: Scaling): void {
  const { code, rows, cols, scales } = scaling;
  uniforms.setUniform3iv(`${id}Matrix`, [rows, cols, CODE_TYPES.indexOf(code)]);
  for (const [slot, name] of SCALE_SLOTS.entries()) {
    // An idle sampler needs a texture too.
    const { view, tile, apply } = scales[slot] ?? scales[0];
    const shifts = tile.map((side) => Math.min(Math.log2(side), 31));
    const operation = slot < scales.length ? OPERATIONS.indexOf(apply) : -1;
    bindView(uniforms, id + name, units[slot], view);
    uniforms.setUniform4iv(`${id}${name}Tiles`, [...shifts, view.shape[1], operation]);
  }
}

/** A view as the argument of a gpu.js kernel: what gpu.js calls a kernel value. */
export class ViewArgument {
  readonly type: string;
  private readonly id: string;
  private readonly kernel: Uniforms;
  private readonly unit: number;
  private readonly scaleUnits: readonly number[];

  constructor(view: TextureView, settings: ArgumentSettings) {
    this.type = settings.type;
    this.id = `user_${utils.sanitizeName(settings.name)}`;
    this.kernel = settings.kernel;
    this.unit = settings.onRequestIndex();
    this.scaleUnits = loaderOf(view) === 'scaled' ? SCALE_SLOTS.map(() => settings.onRequestIndex()) : [];
  }

  getSource(view: TextureView): string {
    return loaderGlsl(this.id, loaderOf(view));
  }

  updateValue(view: TextureView): void {
    bindView(this.kernel, this.id, this.unit, view);
    // A scaled view may stand in for a list that is never read, and then has no units for its scales.
    if (view.scaling && this.scaleUnits.length > 0) bindScaling(this.kernel, this.id, this.scaleUnits, view.scaling);
  }

  /** gpu.js calls these two for arguments that own a texture. A view owns none. */
  setup(): void {}
  destroy(): void {}
}
