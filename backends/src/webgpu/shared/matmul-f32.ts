import { PIECE } from '../shader/quants.ts';
import { unroll } from '../shader/unroll.ts';
import type { Tile } from './matmul-tiles.ts';

const QUADS = PIECE / 4;

/** The tile that any adapter can run: each lane sums a block of `own` tokens and rows in f32 registers. */
export function f32Tile(tokens: number, rows: number, own: { tokens: number; rows: number }): Tile {
  const [down, across] = [tokens / own.tokens, rows / own.rows];
  const rowQuads = own.rows / 4;
  const eachSum = (code: (token: number, quad: number) => string): string =>
    unroll(own.tokens, (token) => unroll(rowQuads, (quad) => code(token, quad)));
  const code = (): string => /* wgsl */ `
alias Vector = vec4f;
// Each is four neighbouring rows for one token.
alias Sums = array<array<vec4f, ${rowQuads}>, ${own.tokens}>;
const ACROSS = ${across}u;

// The odd pitch spreads the quads of a row over the memory's banks.
var<workgroup> x_tile: array<array<Vector, TILE_TOKENS + 1>, VECTORS>;
var<workgroup> w_tile: array<array<Vector, TILE_ROWS + 1>, VECTORS>;

fn stage_x(slot: u32, quad: u32, value: Vector) { x_tile[quad][slot] = value; }
fn stage_w(slot: u32, quad: u32, value: Vector) { w_tile[quad][slot] = value; }

// Neighbouring lanes read neighbouring slots, and so each has four neighbouring rows.
fn row_in(slot: u32) -> u32 { return slot / (4 * ACROSS) * 4 * ACROSS + slot % ACROSS * 4 + slot / ACROSS % 4; }

fn four_rows(quad: u32, place: u32, block: u32) -> mat4x4f {
  let slot = place % ACROSS + block % ${rowQuads} * 4 * ACROSS;
  return transpose(mat4x4f(${unroll(4, (row) => `w_tile[quad][slot + ${row} * ACROSS],`)}));
}

fn multiply_quad(sums: ptr<function, Sums>, quad: u32) {
  let place = grid_place(lane, ACROSS);
  ${unroll(rowQuads, (block) => `let w${block} = four_rows(quad, place.x, ${block});`)}
  ${unroll(own.tokens, (token) => `let x${token} = x_tile[quad][place.y % ${down} + ${down * token}];`)}
  ${eachSum((token, quad) => `sums[${token}][${quad}] = add_product(sums[${token}][${quad}], w${quad}, x${token});`)}
}

fn multiply(sums: ptr<function, Sums>) {
  ${unroll(QUADS, (quad) => `multiply_quad(sums, ${quad});`)}
}

fn save(sums: ptr<function, Sums>, start: u32) {
  let place = grid_place(lane, ACROSS);
  let first = start + place.y * p.row_quads + place.x;
  ${eachSum((token, quad) => `scratch[first + ${down * token} * p.row_quads + ${across * quad}] = sums[${token}][${quad}];`)}
}`;
  return { tokens, rows, depth: PIECE, lanes: down * across, bytes: (tokens + rows + 2) * PIECE * 4, width: 4, code };
}
