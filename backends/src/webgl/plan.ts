import { elementCount } from '@opdiff/harness/dtype';
import { cached } from '@opdiff/harness/helpers';
import type { Fragment } from './glsl/natives.ts';
import { type Argument, type ArgumentsFor, type Cube, isView, type Pass, type PassFunction } from './pass.ts';
import { Storage } from './storage.ts';
import { deleteSurface, type Surface } from './surface.ts';
import { denseView, type TextureView } from './view.ts';

/** The temporary textures of one program. Its calls run one after another, so they share them. */
export class Scratch {
  private readonly gl: WebGL2RenderingContext;
  private readonly surfaces = new Map<string, Surface>();

  constructor(gl: WebGL2RenderingContext) {
    this.gl = gl;
  }

  /** `slot` tells apart the textures that one call needs at once. The same request gives the same texture. */
  get<Kind extends Surface>(
    kind: new (gl: WebGL2RenderingContext, texels: number) => Kind,
    slot: number,
    texels: number,
  ): Kind {
    return cached(this.surfaces, `${kind.name} ${slot} ${texels}`, () => new kind(this.gl, texels)) as Kind;
  }

  destroy(): void {
    for (const surface of this.surfaces.values()) deleteSurface(this.gl, surface);
  }
}

function same(this: Fragment, from: Cube): number {
  return from[this.thread.z][this.thread.y][this.thread.x];
}

/** Copies between any two layouts and float formats. */
export function copyPass(to: TextureView, from: TextureView, list?: TextureView): Pass {
  return { output: to, kernel: same, values: [from], list };
}

/** Collects the passes of one call. */
export class Plan {
  readonly passes: Pass[] = [];
  private readonly pool: Scratch;
  private slots = 0;

  constructor(pool: Scratch) {
    this.pool = pool;
  }

  /** A temporary. If its shape follows a varying param, `room` is the most elements that it can ever need. */
  scratch(dtype: 'f32' | 'i32', shape: readonly number[], room = elementCount(shape)): TextureView {
    return denseView(this.pool.get(Storage, this.slots++, room), dtype, shape);
  }

  /** Runs `kernel` for each element of `output`, whose last three axes are the thread's z, y and x. */
  draw<Parameters extends unknown[]>(
    output: TextureView,
    kernel: PassFunction<Parameters>,
    ...given: ArgumentsFor<Parameters>
  ): void {
    const values = given as Argument[];
    // WebGL cannot read the texture that it draws into.
    const inPlace = values.some((value) => isView(value) && value.surface === output.surface);
    const target = inPlace ? this.scratch('f32', output.shape) : output;
    this.passes.push({ output: target, kernel: kernel as unknown as PassFunction, values });
    if (inPlace) this.copy(output, target);
  }

  /** With a list, `to[list[z]] = from[z]`, unless `list[z]` is −1. */
  copy(to: TextureView, from: TextureView, list?: TextureView): void {
    this.passes.push(copyPass(to, from, list));
  }
}
