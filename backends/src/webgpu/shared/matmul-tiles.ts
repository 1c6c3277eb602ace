/**
 * A workgroup multiplies a tile of tokens by a tile of rows, a few columns at a step, in workgroup memory. While it
 * multiplies one step, the next is on its way into registers. The tile's sums go to `scratch`.
 */
import { PIECE } from '../shader/quants.ts';
import { unroll } from '../shader/unroll.ts';
import { SLAB_ROWS } from './slabs.ts';

export interface Tile {
  readonly tokens: number;
  readonly rows: number;
  /** The columns of one step: whole pieces. */
  readonly depth: number;
  readonly lanes: number;
  /** The workgroup memory that it takes. */
  readonly bytes: number;
  /** The columns in one `Vector`: four f32, or the bits of eight f16. */
  readonly width: 4 | 8;
  /**
   * WGSL for the types `Vector` and `Sums`; `stage_x` and `stage_w`, which put a vector in a slot of workgroup memory;
   * `row_in`, the row that a slot of `w` holds; `multiply`, for one step; and `save`.
   */
  code(): string;
}

const FLOAT_COLUMNS = /* wgsl */ `
fn column_of(step: u32, vector: u32) -> u32 { return (step * VECTORS + vector) * WIDTH; }`;

/** Columns are taken in the order in which the format packs them. */
const PACKED_COLUMNS = /* wgsl */ `
fn column_of(step: u32, vector: u32) -> u32 {
  let columns = piece_columns(step * PIECES + vector * WIDTH / ${PIECE});
  return select(columns.x, columns.y, vector * WIDTH % ${PIECE} >= 16) + vector * WIDTH % 16;
}`;

/** Neighbouring lanes read neighbouring vectors of a row. */
function floatLoader(operand: 'x' | 'w', slots: number, { depth, lanes, width }: Tile): string {
  const slotsInTurn = (lanes * width) / depth;
  const turns = slots / slotsInTurn;
  const read = `${width === 4 ? 'quad' : 'eight'}_${operand}`;
  const eachTurn = (code: (next: string, slot: string) => string): string =>
    unroll(turns, (turn) => code(`next_${operand}[${turn}]`, `lane / VECTORS + ${turn * slotsInTurn}`));
  return /* wgsl */ `
var<private> next_${operand}: array<Vector, ${turns}>;

fn fetch_${operand}(first: u32, step: u32) {
  let column = min(column_of(step, lane & (VECTORS - 1)), (p.cols - 1) / WIDTH * WIDTH);
  ${eachTurn((next, slot) => `${next} = ${read}(${operand}_start(first, ${slot}), column, p.cols);`)}
}

fn commit_${operand}(step: u32) {
  let inside = column_of(step, lane & (VECTORS - 1)) < p.cols;
  ${eachTurn((next, slot) => `stage_${operand}(${slot}, lane & (VECTORS - 1), select(Vector(), ${next}, inside));`)}
}`;
}

/** A lane decodes whole pieces. Where there are fewer pieces than lanes, the last lanes have none. */
function packedLoader({ rows, depth, lanes, width }: Tile): string {
  const turns = Math.ceil((rows * depth) / PIECE / lanes);
  const four = (word: number): string => `weights_of(weights, weights.codes[${word}])`;
  const halves = (word: number): string => `bitcast<vec2u>(vec4<f16>(${four(word)}))`;
  const vector = (index: number): string =>
    width === 4 ? four(index) : `vec4u(${halves(2 * index)}, ${halves(2 * index + 1)})`;
  return /* wgsl */ `
var<private> next_w: array<Piece, ${turns}>;

// The slot, and the piece within the step.
fn place_of(index: u32) -> vec2u { return vec2u((index / PIECES) & (TILE_ROWS - 1), index & (PIECES - 1)); }

fn fetch_piece(first: u32, step: u32, place: vec2u) -> Piece {
  return decode_piece(w_start(first, place.x), min(step * PIECES + place.y, p.cols / ${PIECE} - 1));
}

fn stage_run(slot: u32, column: u32, weights: Run) {
  ${unroll(16 / width, (index) => `stage_w(slot, column / WIDTH + ${index}, ${vector(index)});`)}
}

// A piece past the row's end repeats the last one, and meets zeros in x.
fn commit_piece(index: u32, weights: Piece) {
  if (index >= TILE_ROWS * PIECES) { return; }
  let place = place_of(index);
  stage_run(place.x, place.y * ${PIECE}, weights.first);
  stage_run(place.x, place.y * ${PIECE} + 16, weights.second);
}

fn fetch_w(first: u32, step: u32) {
  ${unroll(turns, (turn) => `next_w[${turn}] = fetch_piece(first, step, place_of(lane + ${turn * lanes}));`)}
}

fn commit_w(step: u32) {
  ${unroll(turns, (turn) => `commit_piece(lane + ${turn * lanes}, next_w[${turn}]);`)}
}`;
}

/** An item is a tile and a split of the columns. `scratch` is [splits, padded tokens, padded rows]. */
export function tileCode(tile: Tile, isPacked: boolean): string {
  return /* wgsl */ `${SLAB_ROWS}
const TILE_TOKENS = ${tile.tokens}u;
const TILE_ROWS = ${tile.rows}u;
const WIDTH = ${tile.width}u;
const VECTORS = ${tile.depth / tile.width}u;
const PIECES = ${tile.depth / PIECE}u;
${tile.code()}
${isPacked ? PACKED_COLUMNS + packedLoader(tile) : FLOAT_COLUMNS + floatLoader('w', tile.rows, tile)}
${floatLoader('x', tile.tokens, tile)}

// Slots past the last token or row repeat it, and their sums are never read.
fn x_start(first: u32, slot: u32) -> u32 { return min(first + slot, p.tokens - 1) * p.x_step; }

fn w_start(first: u32, slot: u32) -> u32 { return slab_start(p.slab_first + first + row_in(slot)); }

fn run(item: u32) {
  let token_tiles = p.padded_tokens / TILE_TOKENS;
  let token = item % token_tiles * TILE_TOKENS;
  let split = item / token_tiles % p.splits;
  let row = item / token_tiles / p.splits * TILE_ROWS;
  let begin = split * p.steps / p.splits;
  let end = (split + 1) * p.steps / p.splits;
  var sums: Sums;
  fetch_x(token, begin);
  fetch_w(row, begin);
  for (var step = begin; step < end; step++) {
    commit_x(step);
    commit_w(step);
    team_sync();
    fetch_x(token, min(step + 1, end - 1));
    fetch_w(row, min(step + 1, end - 1));
    multiply(&sums);
    team_sync();
  }
  save(&sums, (split * p.padded_tokens + token) * p.row_quads + row / 4);
}`;
}
