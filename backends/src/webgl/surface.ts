/** A texture that a pass can read, and draw into if it has framebuffers. Texels are numbered row by row. */
export interface Surface {
  /** `bits`: an R32UI array texture of stored bits. `values`: a float texture, as gpu.js itself uses. */
  readonly holds: 'bits' | 'values';
  readonly texture: WebGLTexture;
  /** log₂ of its width. */
  readonly shift: number;
  readonly layerRows: number;
  /** One for each layer. */
  readonly framebuffers: readonly WebGLFramebuffer[];
}

/** Consecutive texels that one GL call can reach. */
export interface Rectangle {
  readonly layer: number;
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
}

/** Cuts a run of texels into rectangles: part of a row, whole rows for each layer, part of a row. */
export function rectanglesOf(surface: Pick<Surface, 'shift' | 'layerRows'>, first: number, count: number): Rectangle[] {
  const rowLength = 1 << surface.shift;
  const rectangles: Rectangle[] = [];
  for (let at = first; at < first + count; ) {
    const left = first + count - at;
    const row = Math.floor(at / rowLength);
    const x = at % rowLength;
    const y = row % surface.layerRows;
    const width = Math.min(rowLength - x, left);
    const height = width === rowLength ? Math.min(Math.floor(left / rowLength), surface.layerRows - y) : 1;
    rectangles.push({ layer: Math.floor(row / surface.layerRows), x, y, width, height });
    at += width * height;
  }
  return rectangles;
}

/** log₂ of the least power of two whose square holds so many texels. */
export function squareShift(texels: number): number {
  return Math.ceil(Math.log2(Math.max(texels, 1)) / 2);
}

/** Creates and binds a texture that is read texel by texel. */
export function createTexture(gl: WebGL2RenderingContext, target: GLenum): WebGLTexture {
  const texture = gl.createTexture();
  gl.bindTexture(target, texture);
  gl.texParameteri(target, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
  gl.texParameteri(target, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
  return texture;
}

export function deleteSurface(gl: WebGL2RenderingContext, { texture, framebuffers }: Surface): void {
  for (const framebuffer of framebuffers) gl.deleteFramebuffer(framebuffer);
  gl.deleteTexture(texture);
}
