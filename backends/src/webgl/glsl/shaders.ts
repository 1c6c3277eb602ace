import { FORMATS_GLSL } from './formats.ts';
import { loaderGlsl } from './loaders.ts';
import { NATIVES_GLSL } from './natives.ts';

/**
 * How fragments reach the output's elements. `rows` covers whole texture rows and drops what lies outside the view.
 * `points` draws one point an element, and `listed` also takes each z from a list.
 */
export type ShaderPlacement = 'rows' | 'points' | 'listed';

/** What a kernel's result becomes: a float's bits in the view's format, an integer's bits, or a gpu.js texel. */
export type ShaderResult = 'float' | 'i32' | 'values';

const HEADER = /* glsl */ `#version 300 es
${FORMATS_GLSL}
uniform ivec4 targetView;
uniform ivec2 targetForm;
uniform ivec3 targetShape;
// The rows being drawn: the first one's number in the whole texture, its y in its layer, and their count.
uniform ivec3 band;
`;

const COVERING_TRIANGLE = /* glsl */ `#version 300 es
void main() {
  gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0);
}
`;

export function vertexShader(placement: ShaderPlacement): string {
  if (placement === 'rows') return COVERING_TRIANGLE;
  return /* glsl */ `${HEADER}
${placement === 'listed' ? loaderGlsl('list', 'i32') : ''}
flat out ivec3 element;

void main() {
  int row = gl_VertexID / targetShape.x;
  element = ivec3(gl_VertexID % targetShape.x, row % targetShape.y, row / targetShape.y);
  int z = ${placement === 'listed' ? 'listAt(0, 0, element.z)' : 'element.z'};
  int texel = targetView[0] + stepsOf(targetView, z, element.y, element.x);
  int width = 1 << targetForm[0];
  vec2 centre = vec2(texel & (width - 1), (texel >> targetForm[0]) - band[0]) + 0.5;
  // A point outside the band is clipped.
  gl_Position = vec4(z < 0 ? vec2(3.0) : 2.0 * centre / vec2(width, band[2]) - 1.0, 0.0, 1.0);
  gl_PointSize = 1.0;
}
`;
}

const LOCATE_IN_ROWS = /* glsl */ `
bool locate() {
  ivec2 pixel = ivec2(gl_FragCoord.xy);
  int at = ((pixel.y - band[1] + band[0]) << targetForm[0]) + pixel.x - targetView[0];
  int inPlane = max(at, 0) % targetView[1];
  threadId = ivec3(inPlane % targetView[2], inPlane / targetView[2], max(at, 0) / targetView[1]);
  return at >= 0 && all(lessThan(threadId, targetShape));
}
`;

const LOCATE_POINT = /* glsl */ `
flat in ivec3 element;

bool locate() {
  threadId = element;
  return true;
}
`;

const STORES: Readonly<Record<ShaderResult, string>> = {
  float: 'uvec4(toBits(kernelResult, targetForm[1]))',
  i32: 'uvec4(kernelResult)',
  values: 'vec4(kernelResult)',
};

/** Wraps the arguments' declarations and the `kernel()` that gpu.js wrote. */
export function fragmentShader(placement: ShaderPlacement, result: ShaderResult, kernel: string): string {
  return /* glsl */ `${HEADER}
${NATIVES_GLSL}
// gpu.js ends a while loop after this many rounds, in silence.
const int LOOP_MAX = 0x7fffffff;
ivec3 threadId;
${result === 'i32' ? 'int' : 'float'} kernelResult;
out ${result === 'values' ? 'vec4' : 'uvec4'} texel;
${placement === 'rows' ? LOCATE_IN_ROWS : LOCATE_POINT}
${kernel}

void main() {
  if (locate()) {
    kernel();
    texel = ${STORES[result]};
  } else {
    discard;
  }
}
`;
}
