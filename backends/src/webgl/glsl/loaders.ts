import { BLOCKS, isBlockQuant, isScaled, type QuantType } from '@opdiff/harness/dtype';
import type { TextureView } from '../view.ts';
import { DECODERS, FIELDS_GLSL } from './quants.ts';
import { scaledGlsl } from './scaled.ts';

/** How a kernel reads a view. The float formats share one loader, so that they need no compile of their own. */
export type Loader = 'float' | 'i32' | 'u8' | 'values' | 'scaled' | QuantType;

export function loaderOf({ surface, dtype }: TextureView): Loader {
  if (surface.holds === 'values') return 'values';
  if (dtype === 'i32' || dtype === 'u8' || isBlockQuant(dtype)) return dtype;
  return isScaled(dtype) ? 'scaled' : 'float';
}

function wordAt(id: string, texel: string): string {
  return `texelFetch(${id}, placeOf(${id}View[0] + ${texel}, ${id}Form[0]), 0).r`;
}

function loadBody(id: string, loader: Loader): string {
  if (loader === 'float') return `return fromBits(${wordAt(id, 'at')}, ${id}Form[1]);`;
  if (loader === 'i32') return `return int(${wordAt(id, 'at')});`;
  if (loader === 'u8') return 'return float(byteAt(at));';
  if (loader === 'scaled') return `return ${id}Scaled(at);`;
  if (loader === 'values') {
    return /* glsl */ `
      int width = textureSize(${id}, 0).x;
      return texelFetch(${id}, ivec2(at % width, at / width), 0).r;`;
  }
  const { elements, bytes } = BLOCKS[loader];
  return `return decode((at >> ${Math.log2(elements)}) * ${bytes}, at & ${elements - 1});`;
}

/** A kernel has at most one argument of quant blocks, so these functions need no prefix. */
function blockFunctions(id: string, loader: Loader): string {
  if (loader === 'float' || loader === 'i32' || loader === 'values') return '';
  if (loader === 'scaled') return scaledGlsl(id);
  const fields = `uint wordAt(int at) { return ${wordAt(id, '(at >> 2)')}; }\n${FIELDS_GLSL}`;
  return loader === 'u8' ? fields : `${fields}\nfloat decode(int block, int i) { ${DECODERS[loader]} }`;
}

/** Declares a view's uniforms, and `<id>At(z, y, x)`, which reads an element. A form is a width shift and a format. */
export function loaderGlsl(id: string, loader: Loader): string {
  return /* glsl */ `
uniform ${loader === 'values' ? 'sampler2D' : 'usampler2DArray'} ${id};
uniform ivec4 ${id}View;
uniform ivec2 ${id}Form;
${blockFunctions(id, loader)}
${loader === 'i32' ? 'int' : 'float'} ${id}At(int z, int y, int x) {
  int at = stepsOf(${id}View, z, y, x);
  ${loadBody(id, loader)}
}
`;
}
