import type { SubgroupMatrices } from '../builtin.ts';
import { unroll } from '../shader/unroll.ts';
import type { Tile } from './matmul-tiles.ts';

/** Spreads the rows over the memory's banks, and keeps each aligned to 16 bytes. */
const PADDING = 8;

/** The tile for subgroup matrices: operands in f16, sums in f32. Each subgroup sums a block of `own` tokens and rows. */
export function f16Tile(
  tokens: number,
  rows: number,
  own: { tokens: number; rows: number },
  { side, subgroupSize }: SubgroupMatrices,
  depth = 64,
): Tile {
  const [down, across] = [tokens / own.tokens, rows / own.rows];
  const [lefts, rights] = [own.tokens / side, own.rows / side];
  const eachSum = (code: (left: number, right: number) => string): string =>
    unroll(lefts, (left) => unroll(rights, (right) => code(left, right)));
  const code = (): string => /* wgsl */ `
alias Vector = vec4u;
alias Left = subgroup_matrix_left<f16, ${side}, ${side}>;
alias Right = subgroup_matrix_right<f16, ${side}, ${side}>;
alias Sum = subgroup_matrix_result<f32, ${side}, ${side}>;
alias Sums = array<array<Sum, ${rights}>, ${lefts}>;
const PITCH = ${(depth + PADDING) / 8}u;

var<workgroup> x_tile: array<Vector, TILE_TOKENS * PITCH>;
var<workgroup> w_tile: array<Vector, TILE_ROWS * PITCH>;

fn stage_x(slot: u32, vector: u32, value: Vector) { x_tile[slot * PITCH + vector] = value; }
fn stage_w(slot: u32, vector: u32, value: Vector) { w_tile[slot * PITCH + vector] = value; }
fn row_in(slot: u32) -> u32 { return slot; }

fn own_token() -> u32 { return subgroup / ${across} % ${down} * ${own.tokens}; }
fn own_row() -> u32 { return subgroup % ${across} * ${own.rows}; }

fn multiply_from(sums: ptr<function, Sums>, vector: u32) {
  let x_at = own_token() * PITCH + vector;
  let w_at = own_row() * PITCH + vector;
  ${unroll(lefts, (i) => `let x${i} = subgroupMatrixLoad<Left, row_major>(&x_tile, x_at + ${i * side} * PITCH, PITCH);`)}
  ${unroll(rights, (j) => `let w${j} = subgroupMatrixLoad<Right, col_major>(&w_tile, w_at + ${j * side} * PITCH, PITCH);`)}
  ${eachSum((i, j) => `sums[${i}][${j}] = subgroupMatrixMultiplyAccumulate(x${i}, w${j}, sums[${i}][${j}]);`)}
}

fn multiply(sums: ptr<function, Sums>) {
  ${unroll(depth / side, (index) => `multiply_from(sums, ${(index * side) / 8});`)}
}

fn save(sums: ptr<function, Sums>, start: u32) {
  let first = start + own_token() * p.row_quads + own_row() / 4;
  ${eachSum((i, j) => {
    const at = `first + ${i * side} * p.row_quads + ${(j * side) / 4}`;
    return `subgroupMatrixStore<row_major>(&scratch, ${at}, sums[${i}][${j}], p.row_quads);`;
  })}
}`;
  return { tokens, rows, depth, lanes: down * across * subgroupSize, bytes: (tokens + rows) * (depth + PADDING) * 2, width: 8, code };
}
