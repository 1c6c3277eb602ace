import { cached } from '@opdiff/harness/helpers';
import type { Dispatch, Hardware, PlanContext } from '../builtin.ts';
import { FLASH_MAX_VALUE_DIM, flashBytes, flashCode } from './attend-flash.ts';
import { COPY_SCALES, type Options, output, readingCode, scored, valueStart, writingCode } from './attend-options.ts';
import { LAYOUT, TILE, tilesCode } from './attend-tiles.ts';

/** The dimensions that one team joins. */
const MERGED_DIMENSIONS = 8;

const SINKS = /* wgsl */ `
fn sinks_of(heads: Heads) -> vec4f {
  let at = query_rows(heads) % (p.kv_heads * p.group);
  return vec4f(load_sinks(at.x), load_sinks(at.y), load_sinks(at.z), load_sinks(at.w));
}`;

const NO_SINKS = /* wgsl */ `
fn sinks_of(heads: Heads) -> vec4f { return vec4f(LOWEST); }`;

/** Joins the splits, for a few dimensions of four heads. The sink is one more score, with no value. */
const mergeCode = (
  options: Options,
): string => /* wgsl */ `${options.hasSinks ? SINKS : NO_SINKS}${writingCode(options)}${LAYOUT}

// A band of lanes covers the item's dimensions, and takes its turn of the splits.
const BAND = min(${MERGED_DIMENSIONS}, LANES);
const BANDS = LANES / BAND;

var<team> totals: array<vec4f, LANES>;
var<team> sums: array<vec4f, LANES>;

fn run(item: u32) {
  let bundle = item / ceil_div(p.value_dim, BAND);
  let column = item % ceil_div(p.value_dim, BAND) * BAND + lane % BAND;
  let heads = heads_of(bundle);
  let sinks = sinks_of(heads);
  var highest = sinks;
  for (var split = lane; split < p.splits; split += LANES) {
    highest = max(highest, scratch[part_start(bundle, split)]);
  }
  highest = team_max4(highest);
  var total = vec4f();
  var sum = vec4f();
  for (var split = lane / BAND; split < p.splits; split += BANDS) {
    let part = part_start(bundle, split);
    let weight = decay4(scratch[part] - highest);
    total += weight * scratch[part + 1];
    // A split without keys has written no values.
    sum += weight * select(scratch[part + 2 + column], vec4f(), scratch[part + 1] == vec4f());
  }
  totals[lane] = total;
  sums[lane] = sum;
  team_sync();
  if (lane >= BAND || column >= p.value_dim) { return; }
  for (var other = lane + BAND; other < LANES; other += BAND) {
    total += totals[other];
    sum += sums[other];
  }
  total += decay4(sinks - highest);
  let y = ${output(options, 'sum / total')};
  let rows = query_rows(heads);
  for (var head = 0u; head < heads.count; head++) {
    store_y(rows[head] * p.y_step + column, y[head]);
    ${options.hasLse ? 'if (column == 0) { store_log_total(rows[head], highest[head], total[head]); }' : ''}
  }
}`;

/** Enough teams to fill a large GPU. With fewer queries than this, their keys are split among teams. */
const BUSY_TEAMS = 512;
/** Up to this many splits, one invocation joins them faster than a team. */
const FEW_SPLITS = 4;

/** The queries of one workgroup in flash attention: more, if that still makes enough blocks to fill a large GPU. */
const SMALL_BLOCK = 16;
const LARGE_BLOCK = 64;
const BUSY_BLOCKS = 128;

const NO_KEY = 'const NO_KEY = 0xffffffffu;';

interface Attention {
  readonly tokens: number;
  readonly heads: number;
  readonly kv_heads: number;
  readonly head_dim: number;
  /** Default: `head_dim`. */
  readonly value_dim?: number;
  readonly scale: number;
  readonly has_softcap?: boolean;
  readonly softcap?: number;
  /** The most slots that a query can have, on any run. */
  readonly maxSlots: number;
  /** The operands that hold the keys and the values. */
  readonly cache: readonly [string, string];
  /**
   * WGSL for `slots_of(token)`, a range, and `key_start(kv_head, slot)`, an element of the keys or `NO_KEY`. A mask also
   * needs `position_of(slot)`.
   */
  readonly addressing: string;
  /** Neighbouring queries share their slots: neither end falls from one to the next. */
  readonly sharesKeys?: boolean;
  /** What `addressing` reads of `p`. */
  readonly sizes: Readonly<Record<string, number>>;
}

/** An attention with what its paths share. */
interface Planned extends Attention {
  readonly value_dim: number;
  readonly options: Options;
  readonly reals: Readonly<Record<string, number>>;
}

/** One invocation for each query head, in little code: a software driver's time goes into compiling. */
function attendByHead({ tokens, heads, value_dim, addressing, options, sizes, reals }: Planned): Dispatch {
  const { cache, hasSinks, hasMask, hasLse } = options;
  const [keys, values] = cache;
  const code = /* wgsl */ `${NO_KEY}${addressing}${readingCode(options)}${writingCode(options)}

fn run(row: u32) {
  let head = row % p.heads;
  let slots = slots_of(row / p.heads);
  let quads = ceil_div(p.value_dim, 4);
  // The sink is one more score, with no value.
  var highest = ${hasSinks ? 'load_sinks(head)' : 'LOWEST'};
  var total = 1.0;
  for (var quad = 0u; quad < quads; quad++) { scratch[row * quads + quad] = vec4f(); }
  for (var slot = slots.x; slot < slots.y; slot++) {
    let start = key_start(head / p.group, slot);
    ${hasMask ? 'let bias = bias_of(row / p.heads, slot);' : ''}
    if (start == NO_KEY${hasMask ? ' || bias == LOWEST' : ''}) { continue; }
    var product = 0.0;
    for (var d = 0u; d < p.head_dim; d++) { product += load_q(row * p.q_step + d) * load_${keys}(start + d); }
    let score = ${scored(options, 'product', 'f32')}${hasMask ? ' + bias' : ''};
    let lead = score - highest;
    let kept = select(1, decay(-abs(lead)), lead > 0);
    let weight = select(decay(-abs(lead)), 1, lead > 0);
    highest = max(highest, score);
    total = total * kept + weight;
    for (var quad = 0u; quad < quads; quad++) {
      let value = quad_${values}(${valueStart(options, 'start')}, 4 * quad, p.value_dim);
      scratch[row * quads + quad] = scratch[row * quads + quad] * kept + weight * value;
    }
  }
  for (var d = 0u; d < p.value_dim; d++) {
    store_y(row * p.y_step + d, ${output(options, 'scratch[row * quads + d / 4][d % 4] / total')});
  }
  ${hasLse ? 'store_log_total(row, highest, total);' : ''}
}`;
  const items = tokens * heads;
  return { code, items, scratch: items * Math.ceil(value_dim / 4), sizes: { heads, ...sizes }, reals };
}

/** Teams over splits of the keys, then a merge. */
function attendInSplits(attention: Planned): Dispatch[] {
  const { tokens, heads, kv_heads, head_dim, value_dim, maxSlots, addressing, options, reals } = attention;
  const group = heads / kv_heads;
  const bundles = tokens * kv_heads * Math.ceil(group / 4);
  const splits = Math.max(1, Math.min(Math.ceil(maxSlots / TILE), Math.floor(BUSY_TEAMS / bundles)));
  const sizes = { kv_heads, group, value_dim, splits };
  const lanes = head_dim > 128 ? 128 : 64;
  const tiles = {
    code: NO_KEY + addressing + readingCode(options) + tilesCode({ ...options, head_dim, lanes }),
    items: bundles * splits,
    lanes,
    sizes: { ...attention.sizes, splits },
    reals,
    scratch: bundles * splits * (2 + value_dim),
  };
  const code = mergeCode(options);
  if (splits <= FEW_SPLITS) return [tiles, { code, items: bundles * value_dim, sizes }];
  return [tiles, { code, items: bundles * Math.ceil(value_dim / MERGED_DIMENSIONS), lanes: 256, sizes }];
}

/** Flash attention does not split the keys. So it takes many queries: enough to fill a GPU, or else few keys. */
function suitsFlash(
  { sharesKeys, tokens, heads, value_dim, maxSlots }: Planned,
  { workgroupBytes }: Hardware,
): boolean {
  if (!sharesKeys || value_dim > FLASH_MAX_VALUE_DIM || flashBytes(SMALL_BLOCK) > workgroupBytes) return false;
  return tokens >= SMALL_BLOCK && (tokens * heads >= 1024 || maxSlots <= 512);
}

/** Each layer of a prefill asks for the same code, which is slow to write. */
const flashCodes = new Map<string, string>();

function attendInBlocks(attention: Planned, { workgroupBytes }: Hardware): Dispatch {
  const { tokens, heads, kv_heads, value_dim, addressing, options, sizes, reals } = attention;
  const isLarge = tokens * heads >= BUSY_BLOCKS * LARGE_BLOCK && flashBytes(LARGE_BLOCK) <= workgroupBytes;
  const queries = isLarge ? LARGE_BLOCK : SMALL_BLOCK;
  const flash = { ...options, queries, value_dim };
  const write = (): string => addressing + readingCode(options) + writingCode(options) + flashCode(flash);
  return {
    code: cached(flashCodes, JSON.stringify([addressing, flash]), write),
    items: kv_heads * Math.ceil((tokens * heads) / kv_heads / queries),
    lanes: 4 * queries,
    sizes: { ...sizes, tokens },
    reals,
  };
}

function planned(attention: Attention, { views }: PlanContext): Planned {
  const { heads, kv_heads, head_dim, value_dim = head_dim, scale, has_softcap = false, softcap = 0, cache } = attention;
  const options = {
    cache,
    cacheType: views[cache[0]].dtype,
    hasSinks: 'sinks' in views,
    hasCap: has_softcap,
    hasMask: 'mask' in views,
    hasLse: 'lse' in views,
    hasValueDim: value_dim !== head_dim,
    hasScales: 'k_scale' in views,
  };
  const sizes = { kv_heads, group: heads / kv_heads, head_dim, value_dim, ...attention.sizes };
  return { ...attention, value_dim, options, sizes, reals: { scale, softcap } };
}

function pathOf(attention: Planned, hardware: Hardware): Dispatch[] {
  if (hardware.teamwork === 'solo') return [attendByHead(attention)];
  return suitsFlash(attention, hardware) ? [attendInBlocks(attention, hardware)] : attendInSplits(attention);
}

/** Softmax attention over the slots that `addressing` gives each query. */
export function attend(given: Attention, context: PlanContext): Dispatch[] {
  const attention = planned(given, context);
  const dispatches = pathOf(attention, context);
  if (!attention.options.hasScales) return dispatches;
  const scales = dispatches[0].scratch ?? 0;
  return [
    { code: COPY_SCALES, items: 1, sizes: { scales }, scratch: scales + 1 },
    ...dispatches.map((dispatch) => ({ ...dispatch, sizes: { ...dispatch.sizes, scales } })),
  ];
}
