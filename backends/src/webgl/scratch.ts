import { deleteSurface, type Surface } from './surface.ts';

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
    const key = `${kind.name} ${slot} ${texels}`;
    if (!this.surfaces.has(key)) this.surfaces.set(key, new kind(this.gl, texels));
    return this.surfaces.get(key) as Kind;
  }

  destroy(): void {
    for (const surface of this.surfaces.values()) deleteSurface(this.gl, surface);
  }
}
