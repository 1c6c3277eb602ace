import { isBlockQuant, roundUp } from '@opdiff/harness/dtype';
import { cached } from '@opdiff/harness/helpers';
import type { Precision } from '@opdiff/harness/precision';
import type { OpParams } from '../../op-types.ts';
import type { Dispatch, Hardware, PlanContext, SubgroupMatrices } from '../builtin.ts';
import { f16Tile } from './matmul-f16.ts';
import { f32Tile } from './matmul-f32.ts';
import { type Tile, tileCode } from './matmul-tiles.ts';
import { project } from './project.ts';
import { overSlabs } from './slabs.ts';

type Matmul = OpParams<'matmul'>;

/** With fewer tokens, most of a tile is padding, and reading the matrix again for each token costs less. */
const MIN_TOKENS = 16;
/** Enough workgroups to fill a large GPU. With fewer tiles than this, the columns are split among workgroups. */
const BUSY_WORKGROUPS = 128;
/** A split of fewer columns does not repay the trip of its sums through memory. */
const MIN_SPLIT_COLUMNS = 128;

const ADD_BIAS = /* wgsl */ `
  for (var row = 0u; row < count; row++) { sums[row] += load_bias(p.slab_first + 4 * quad + row); }`;

function joinCode(bias: string, store: string): string {
  return /* wgsl */ `
fn run(item: u32) {
  let token = item / ceil_div(p.slab_rows, 4);
  let quad = item % ceil_div(p.slab_rows, 4);
  var sums = vec4f();
  for (var split = 0u; split < p.splits; split++) {
    sums += scratch[(split * p.padded_tokens + token) * p.row_quads + quad];
  }
  let start = token * p.y_step + p.slab_first + 4 * quad;
  let count = min(4, p.slab_rows - 4 * quad);${bias}
  ${store}
  for (var row = 0u; row < count; row++) { store_y(start + row, sums[row]); }
}`;
}

const STORE_HALVES = /* wgsl */ `
  if (count == 4 && start % 2 == 0) {
    store_pair_y(start, sums.xy);
    store_pair_y(start + 2, sums.zw);
    return;
  }`;

/** Add up the splits, and store `y`: without a bias, and with one. */
const JOINS = ['', ADD_BIAS].map((bias) => ({ whole: joinCode(bias, ''), halves: joinCode(bias, STORE_HALVES) }));

/** Tiles are loaded in vectors along the columns. */
function fillsTiles({ tokens, w_transposed, x_transposed }: Matmul): boolean {
  return tokens >= MIN_TOKENS && !w_transposed && !x_transposed;
}

/** Only f16 activations ask for f16 products, and only beside weights that have no more digits than that. */
function usesMatrices(params: Matmul, { matrices }: Hardware): boolean {
  const { w_type, act_type } = params;
  return (
    matrices !== undefined && fillsTiles(params) && act_type === 'f16' && (w_type === 'f16' || isBlockQuant(w_type))
  );
}

/** Matrix units may truncate their sums. */
export function matmulPrecision(params: Matmul, hardware: Hardware): Partial<Precision> | undefined {
  return usesMatrices(params, hardware) ? { operands: 'f16', rounding: 'any' } : undefined;
}

/** The largest first. The last fits the least workgroup memory that WebGPU allows. */
const F32_TILES = [
  f32Tile(128, 128, { tokens: 8, rows: 8 }),
  f32Tile(64, 64, { tokens: 4, rows: 8 }),
  f32Tile(32, 64, { tokens: 4, rows: 4 }),
];
const f16Tiles = new WeakMap<SubgroupMatrices, Tile[]>();

function tilesFor(params: Matmul, hardware: Hardware): Tile[] {
  const { matrices } = hardware;
  if (matrices === undefined || !usesMatrices(params, hardware)) return F32_TILES;
  return cached(f16Tiles, matrices, () => [
    f16Tile(128, 128, { tokens: 64, rows: 64 }, matrices),
    f16Tile(64, 64, { tokens: 32, rows: 32 }, matrices),
    f16Tile(32, 64, { tokens: 16, rows: 32 }, matrices),
  ]);
}

/** The largest that the product fills more than half of, both ways. */
function chooseTile(params: Matmul, hardware: Hardware): Tile {
  const tiles = tilesFor(params, hardware);
  const suits = ({ tokens, rows, bytes }: Tile): boolean =>
    bytes <= hardware.workgroupBytes && tokens < 2 * params.tokens && rows < 2 * params.rows;
  return tiles.find(suits) ?? tiles[tiles.length - 1];
}

/** A prefill plans hundreds of products, and writing their code each time would take longer than running it. */
const codes = { packed: new WeakMap<Tile, string>(), float: new WeakMap<Tile, string>() };

function multiplySlab(params: Matmul, tile: Tile, slab: Dispatch): Dispatch[] {
  const { tokens, cols, act_type, has_bias } = params;
  const rows = Number(slab.sizes?.slab_rows);
  const [padded_tokens, paddedRows] = [roundUp(tokens, tile.tokens), roundUp(rows, tile.rows)];
  const tiles = (padded_tokens / tile.tokens) * (paddedRows / tile.rows);
  const splits = Math.max(1, Math.floor(Math.min(BUSY_WORKGROUPS / tiles, cols / MIN_SPLIT_COLUMNS)));
  const layout = { ...slab.sizes, splits, padded_tokens, row_quads: paddedRows / 4 };
  return [
    {
      ...slab,
      items: tiles * splits,
      lanes: tile.lanes,
      sizes: { ...layout, tokens, cols, steps: Math.ceil(cols / tile.depth) },
      scratch: (splits * padded_tokens * paddedRows) / 4,
    },
    {
      code: JOINS[Number(has_bias)][act_type === 'f32' ? 'whole' : 'halves'],
      items: tokens * Math.ceil(rows / 4),
      sizes: layout,
      storesOnce: rows === params.rows,
    },
  ];
}

/** In tiles where that pays. In software it never does. */
export function multiply(params: Matmul, context: PlanContext): Dispatch[] {
  const { w_type } = params;
  if (context.teamwork !== 'solo' && fillsTiles(params)) {
    const tile = chooseTile(params, context);
    const code = cached(isBlockQuant(w_type) ? codes.packed : codes.float, tile, () =>
      tileCode(tile, isBlockQuant(w_type)),
    );
    const slabs = overSlabs({ code, items: 0 }, context);
    const dispatches = slabs.flatMap((slab) => multiplySlab(params, tile, slab));
    if (dispatches.every(({ scratch = 0 }) => 16 * scratch <= context.scratchBytes)) return dispatches;
  }
  return project(params, context);
}
