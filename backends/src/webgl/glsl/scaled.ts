/** Views of a scaled format. One loader serves all those formats, since each loader costs a compile. */
import type { CodeType, ScaleTensor } from '@opdiff/harness/quant/scaled-formats';

/** A shader knows each by its place in the list. */
export const CODE_TYPES: readonly CodeType[] = ['fp8_e4m3', 'fp8_e5m2', 'e2m1', 'uint4'];
export const OPERATIONS: readonly ScaleTensor['apply'][] = ['multiply', 'divide', 'subtract'];
/** No format has more scale tensors. Each is a view of its own, named `<id><slot>`. */
export const SCALE_SLOTS = ['First', 'Second'] as const;

function scaleUniforms(id: string): string {
  return /* glsl */ `
uniform usampler2DArray ${id};
uniform ivec4 ${id}View;
uniform ivec2 ${id}Form;
// The shifts from a row and a column to their tile, the rows of tiles in a matrix, and the operation, or −1 for none.
uniform ivec4 ${id}Tiles;`;
}

function applyScale(id: string): string {
  return /* glsl */ `
  if (${id}Tiles[3] >= 0) {
    int place = (matrix * ${id}Tiles[2] + (row >> ${id}Tiles[0])) * ${id}View[2] + (column >> ${id}Tiles[1]);
    // Zero points, the only numbers that are subtracted, are packed as codes are.
    if (${id}Tiles[3] == ${OPERATIONS.indexOf('subtract')}) {
      value -= float(packedAt(${id}, ${id}View[0], ${id}Form[0], place, 4));
    } else {
      float scale = fromBits(texelFetch(${id}, placeOf(${id}View[0] + place, ${id}Form[0]), 0).r, ${id}Form[1]);
      value = ${id}Tiles[3] == ${OPERATIONS.indexOf('divide')} ? value / scale : value * scale;
    }
  }`;
}

/** Declares the uniforms of the scales, and `<id>Scaled(at)`, which reads an element. */
export function scaledGlsl(id: string): string {
  const slots = SCALE_SLOTS.map((slot) => id + slot);
  const is = (code: CodeType): string => `${id}Matrix[2] == ${CODE_TYPES.indexOf(code)}`;
  return /* glsl */ `${slots.map(scaleUniforms).join('')}
// The rows and the columns of a matrix, and the type of its codes.
uniform ivec3 ${id}Matrix;

float ${id}Scaled(int at) {
  uint code = packedAt(${id}, ${id}View[0], ${id}Form[0], at, ${is('e2m1')} || ${is('uint4')} ? 4 : 8);
  float value = float(code);
  if (${is('fp8_e4m3')}) value = fromE4m3(code);
  if (${is('fp8_e5m2')}) value = fromF16(code << 8);
  if (${is('e2m1')}) value = fromE2m1(code);
  int row = at / ${id}Matrix[1];
  int column = at - row * ${id}Matrix[1];
  int matrix = row / ${id}Matrix[0];
  row -= matrix * ${id}Matrix[0];
  ${slots.map(applyScale).join('')}
  return value;
}`;
}
