import { cached } from '@opdiff/harness/helpers';
import type { Dispatch, Hardware, PlanContext } from '../builtin.ts';
import { FLASH_MAX_HEAD_DIM, flashBytes, flashCode } from './attend-flash.ts';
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
const MERGE = /* wgsl */ `${LAYOUT}

// A band of lanes covers the item's dimensions, and takes its turn of the splits.
const BAND = min(${MERGED_DIMENSIONS}, LANES);
const BANDS = LANES / BAND;

var<team> totals: array<vec4f, LANES>;
var<team> sums: array<vec4f, LANES>;

fn run(item: u32) {
  let bundle = item / ceil_div(p.head_dim, BAND);
  let column = item % ceil_div(p.head_dim, BAND) * BAND + lane % BAND;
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
  if (lane >= BAND || column >= p.head_dim) { return; }
  for (var other = lane + BAND; other < LANES; other += BAND) {
    total += totals[other];
    sum += sums[other];
  }
  let y = sum / (total + decay4(sinks - highest));
  let rows = query_rows(heads);
  for (var head = 0u; head < heads.count; head++) { store_y(rows[head] * p.y_step + column, y[head]); }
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

/** `slots_of` for a causal mask with an optional window, where a slot is a position. */
export const CAUSAL_SLOTS = /* wgsl */ `
fn slots_of(token: u32) -> vec2u {
  let end = p.cache_len + token + 1;
  return vec2u(select(0, end - p.window, p.window > 0 && end > p.window), end);
}`;

interface Attention {
  readonly tokens: number;
  readonly heads: number;
  readonly kv_heads: number;
  readonly head_dim: number;
  readonly scale: number;
  /** The most slots that a query can have, on any run. */
  readonly maxSlots: number;
  /** The operands that hold the keys and the values. */
  readonly cache: readonly [string, string];
  /** WGSL for `slots_of(token)`, a range, and `key_start(kv_head, slot)`, an element of the cache or `NO_KEY`. */
  readonly addressing: string;
  /** Its slots are `CAUSAL_SLOTS`, so neighbouring queries share their keys. */
  readonly isCausal?: boolean;
  /** What `addressing` reads of `p`. */
  readonly sizes: Readonly<Record<string, number>>;
}

/** One invocation for each query head, in little code: a software driver's time goes into compiling. */
function attendByHead(attention: Attention, hasSinks: boolean): Dispatch {
  const { tokens, heads, kv_heads, head_dim, scale, addressing, sizes } = attention;
  const [keys, values] = attention.cache;
  const code = /* wgsl */ `${NO_KEY}${addressing}

fn run(row: u32) {
  let head = row % p.heads;
  let slots = slots_of(row / p.heads);
  let quads = ceil_div(p.head_dim, 4);
  // The sink is one more score, with no value.
  var highest = ${hasSinks ? 'load_sinks(head)' : 'LOWEST'};
  var total = 1.0;
  for (var quad = 0u; quad < quads; quad++) { scratch[row * quads + quad] = vec4f(); }
  for (var slot = slots.x; slot < slots.y; slot++) {
    let start = key_start(head / p.group, slot);
    if (start == NO_KEY) { continue; }
    var product = 0.0;
    for (var d = 0u; d < p.head_dim; d++) { product += load_q(row * p.q_step + d) * load_${keys}(start + d); }
    let lead = p.scale * product - highest;
    let kept = select(1, decay(-abs(lead)), lead > 0);
    let weight = select(decay(-abs(lead)), 1, lead > 0);
    highest = max(highest, p.scale * product);
    total = total * kept + weight;
    for (var quad = 0u; quad < quads; quad++) {
      scratch[row * quads + quad] = scratch[row * quads + quad] * kept + weight * quad_${values}(start, 4 * quad, p.head_dim);
    }
  }
  for (var d = 0u; d < p.head_dim; d++) { store_y(row * p.y_step + d, scratch[row * quads + d / 4][d % 4] / total); }
}`;
  const items = tokens * heads;
  const scratch = items * Math.ceil(head_dim / 4);
  return {
    code,
    items,
    scratch,
    sizes: { heads, kv_heads, group: heads / kv_heads, head_dim, ...sizes },
    reals: { scale },
  };
}

/** Teams over splits of the keys, then a merge. */
function attendInSplits(attention: Attention, hasSinks: boolean): Dispatch[] {
  const { tokens, heads, kv_heads, head_dim, scale, maxSlots, cache, addressing } = attention;
  const group = heads / kv_heads;
  const bundles = tokens * kv_heads * Math.ceil(group / 4);
  const splits = Math.max(1, Math.min(Math.ceil(maxSlots / TILE), Math.floor(BUSY_TEAMS / bundles)));
  const sizes = { kv_heads, group, head_dim, splits };
  const lanes = head_dim > 128 ? 128 : 64;
  const tiles = {
    code: NO_KEY + addressing + tilesCode({ head_dim, lanes, cache }),
    items: bundles * splits,
    lanes,
    sizes: { ...sizes, ...attention.sizes },
    reals: { scale },
    scratch: bundles * splits * (2 + head_dim),
  };
  const code = (hasSinks ? SINKS : NO_SINKS) + MERGE;
  if (splits <= FEW_SPLITS) return [tiles, { code, items: bundles * head_dim, sizes }];
  return [tiles, { code, items: bundles * Math.ceil(head_dim / MERGED_DIMENSIONS), lanes: 256, sizes }];
}

/** Flash attention does not split the keys. So it takes many queries: enough to fill a GPU, or else few keys. */
function suitsFlash({ isCausal, tokens, heads, head_dim, maxSlots }: Attention, { workgroupBytes }: Hardware): boolean {
  if (!isCausal || head_dim > FLASH_MAX_HEAD_DIM || flashBytes(SMALL_BLOCK) > workgroupBytes) return false;
  return tokens >= SMALL_BLOCK && (tokens * heads >= 1024 || maxSlots <= 512);
}

/** Each layer of a prefill asks for the same code, which is slow to write. */
const flashCodes = new Map<string, string>();

function attendInBlocks(attention: Attention, hasSinks: boolean, { workgroupBytes }: Hardware): Dispatch {
  const { tokens, heads, kv_heads, head_dim, scale, cache, addressing, sizes } = attention;
  const group = heads / kv_heads;
  const isLarge = tokens * heads >= BUSY_BLOCKS * LARGE_BLOCK && flashBytes(LARGE_BLOCK) <= workgroupBytes;
  const queries = isLarge ? LARGE_BLOCK : SMALL_BLOCK;
  const flash = { queries, head_dim, hasSinks, cache };
  return {
    code: cached(flashCodes, JSON.stringify([addressing, flash]), () => addressing + flashCode(flash)),
    items: kv_heads * Math.ceil((tokens * group) / queries),
    lanes: 4 * queries,
    sizes: { tokens, kv_heads, group, head_dim, ...sizes },
    reals: { scale },
  };
}

/** Softmax attention over the slots that `addressing` gives each query. */
export function attend(attention: Attention, context: PlanContext): Dispatch | Dispatch[] {
  const hasSinks = context.views.sinks !== undefined;
  if (context.teamwork === 'solo') return attendByHead(attention, hasSinks);
  if (suitsFlash(attention, context)) return attendInBlocks(attention, hasSinks, context);
  return attendInSplits(attention, hasSinks);
}
