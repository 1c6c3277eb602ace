import type { SubgroupMatrices } from '../builtin.ts';
import { unroll } from '../shader/unroll.ts';
import type { Tile } from './matmul-tiles.ts';

const DEPTH = 64;
/** In vectors of eight. One more than a row has spreads the rows over the memory's banks. */
const PITCH = DEPTH / 8 + 1;

/** The tile for subgroup matrices: operands in f16, sums in f32. Each subgroup sums a block of `own` tokens and rows. */
export function f16Tile(
  tokens: number,
  rows: number,
  own: { tokens: number; rows: number },
  { side, subgroupSize }: SubgroupMatrices,
): Tile {
  const [down, across] = [tokens / own.tokens, rows / own.rows];
  const [lefts, rights] = [own.tokens / side, own.rows / side];
  const eachSum = (code: (left: number, right: number) => string): string =>
    unroll(lefts, (left) => unroll(rights, (right) => code(left, right)));
  const ownToken = `subgroup / ${across} % ${down} * ${own.tokens}`;
  const ownRow = `subgroup % ${across} * ${own.rows}`;
  const multiplyFrom = (vector: number): string => /* wgsl */ `{
    ${unroll(lefts, (i) => `let x${i} = subgroupMatrixLoad<Left, row_major>(&x_tile, x_at + ${i * side * PITCH + vector}, PITCH);`)}
    ${unroll(rights, (j) => `let w${j} = subgroupMatrixLoad<Right, col_major>(&w_tile, w_at + ${j * side * PITCH + vector}, PITCH);`)}
    ${eachSum((i, j) => `sums[${i}][${j}] = subgroupMatrixMultiplyAccumulate(x${i}, w${j}, sums[${i}][${j}]);`)}
  }`;
  const code = (): string => /* wgsl */ `
alias Vector = vec4u;
alias Left = subgroup_matrix_left<f16, ${side}, ${side}>;
alias Right = subgroup_matrix_right<f16, ${side}, ${side}>;
alias Sum = subgroup_matrix_result<f32, ${side}, ${side}>;
alias Sums = array<array<Sum, ${rights}>, ${lefts}>;
const PITCH = ${PITCH}u;

var<workgroup> x_tile: array<Vector, TILE_TOKENS * PITCH>;
var<workgroup> w_tile: array<Vector, TILE_ROWS * PITCH>;

fn stage_x(slot: u32, vector: u32, value: Vector) { x_tile[slot * PITCH + vector] = value; }
fn stage_w(slot: u32, vector: u32, value: Vector) { w_tile[slot * PITCH + vector] = value; }
fn row_in(slot: u32) -> u32 { return slot; }

// One function, so that the loads are seen to be in bounds.
fn multiply(sums: ptr<function, Sums>) {
  let x_at = ${ownToken} * PITCH;
  let w_at = ${ownRow} * PITCH;
  ${unroll(DEPTH / side, (index) => multiplyFrom((index * side) / 8))}
}

fn save(sums: ptr<function, Sums>, start: u32) {
  let first = start + ${ownToken} * p.row_quads + ${ownRow} / 4;
  ${eachSum((i, j) => {
    const at = `first + ${i * side} * p.row_quads + ${(j * side) / 4}`;
    return `subgroupMatrixStore<row_major>(&scratch, ${at}, sums[${i}][${j}], p.row_quads);`;
  })}
}`;
  const [lanes, bytes] = [down * across * subgroupSize, (tokens + rows) * PITCH * 16];
  return { tokens, rows, depth: DEPTH, lanes, bytes, width: 8, code };
}
