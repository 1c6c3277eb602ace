/**
 * matvec for a packed matrix of many rows, where decoding sets the time and not memory. A team's lanes form bands that
 * read the same x, and each band has rows of its own.
 */
import type { DType } from '@opdiff/harness/dtype';
import type { OpParams } from '../../op-types.ts';
import type { Dispatch, PlanContext } from '../builtin.ts';
import { PIECE } from '../shader/quants.ts';
import { unroll } from '../shader/unroll.ts';
import { PIECE_PRODUCT } from './project.ts';
import { overSlabs, SLAB_ROWS } from './slabs.ts';

/** Fewer rows do not fill a large GPU with teams of these shapes. */
const MIN_ROWS = 8192;

interface Shape {
  readonly lanes: number;
  readonly bands: number;
  /** Of each band. A team has a multiple of four. */
  readonly rows: number;
  /** Each piece is loaded a turn before it is multiplied. */
  readonly prefetch?: boolean;
}

interface TallKernel {
  readonly code: string;
  readonly lanes: number;
  readonly teamRows: number;
}

function tallKernel({ lanes, bands, rows, prefetch = false }: Shape): TallKernel {
  const eachRow = (code: (row: number) => string): string => unroll(rows, code);
  const fetch = (row: number, piece: string): string => `decode_piece(start${row}, min(${piece}, pieces - 1))`;
  const weights = (row: number): string =>
    prefetch
      ? `let w${row} = next${row}; next${row} = ${fetch(row, 'piece + STRIDE')};`
      : `let w${row} = decode_piece(start${row}, piece);`;
  const share = (row: number): string => `select(0, sum${row % rows}, band == ${Math.floor(row / rows)}),`;
  const code = /* wgsl */ `${PIECE_PRODUCT}${SLAB_ROWS}

const BANDS = ${bands}u;
const STRIDE = LANES / BANDS;

fn store_four(top: u32, shares: vec4f) {
  let sums = team_sum4(shares);
  if (lane < 4 && in_slab(top + lane)) { store_y(top + lane, sums[lane]); }
}

fn run(item: u32) {
  let band = lane % BANDS;
  let top = p.slab_first + item * ${bands * rows};
  let pieces = p.cols / ${PIECE};
  ${eachRow((row) => `var sum${row} = 0.0; let start${row} = slab_start(top + band * ${rows} + ${row});`)}
  ${prefetch ? eachRow((row) => `var next${row} = ${fetch(row, 'lane / BANDS')};`) : ''}
  for (var piece = lane / BANDS; piece < pieces; piece += STRIDE) {
    ${eachRow(weights)}
    let columns = piece_columns(piece);
    let first = sixteen_inputs(0, columns.x);
    let second = sixteen_inputs(0, columns.y);
    ${eachRow((row) => `sum${row} += piece_product(w${row}, first, second);`)}
  }
  ${unroll((bands * rows) / 4, (quad) => `store_four(top + ${4 * quad}, vec4f(${unroll(4, (row) => share(4 * quad + row))}));`)}
}`;
  return { code, lanes, teamRows: bands * rows };
}

/** The fastest shapes on NVIDIA's Hopper, for the formats where one beats `project`. */
const KERNELS: Partial<Record<DType, TallKernel>> = {
  q4_0: tallKernel({ lanes: 32, bands: 2, rows: 4 }),
  q8_0: tallKernel({ lanes: 32, bands: 1, rows: 8 }),
  q4_k: tallKernel({ lanes: 32, bands: 1, rows: 4, prefetch: true }),
  q5_k: tallKernel({ lanes: 64, bands: 2, rows: 2 }),
  q6_k: tallKernel({ lanes: 64, bands: 2, rows: 2 }),
};

/** Nothing, where `project` is as fast, or a bias needs it. */
export function tallMatvec({ rows, cols, has_bias }: OpParams<'matvec'>, context: PlanContext): Dispatch[] | undefined {
  const kernel = KERNELS[context.views.w.dtype];
  if (kernel === undefined || rows < MIN_ROWS || has_bias || context.teamwork === 'solo') return undefined;
  const { code, lanes, teamRows } = kernel;
  const slabs = overSlabs({ code, lanes, items: 0, sizes: { cols } }, context);
  return slabs.map((slab) => ({
    ...slab,
    items: Math.ceil(Number(slab.sizes?.slab_rows) / teamRows),
    storesOnce: slabs.length === 1,
  }));
}
