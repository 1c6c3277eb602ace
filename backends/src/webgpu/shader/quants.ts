import { BLOCKS, type QuantType } from '@opdiff/harness/dtype';
import { type Library, library } from './link.ts';

/** Every format is decoded in pieces of 32 weights: two runs of 16 that share their packed bytes. */
export const PIECE = 32;

const COMMON = /* wgsl */ `
// Sixteen weights of neighbouring columns, each scale · (its byte of codes − zero) + offset.
struct Run { codes: vec4u, zero: f32, scale: f32, offset: f32 }

struct Piece { first: Run, second: Run }

// The same bits of each of sixteen bytes.
fn field(bytes: vec4u, start: u32, width: u32) -> vec4u {
  return (bytes >> vec4u(start)) & vec4u(0x01010101u * ((1u << width) - 1));
}

fn bytes_of(word: u32) -> vec4u { return (vec4u(word) >> vec4u(0, 8, 16, 24)) & vec4u(0xff); }

fn levels_of(word: u32, zero: f32) -> vec4f { return vec4f(bytes_of(word)) - zero; }

// 0x64 before a byte is the f16 of 1024 plus that byte. GPUs convert from f16 faster than from integers.
// The shift gives zero, but makes the bias a variable: a mask and an or are one instruction with only one constant.
fn biased_pair(word: u32) -> u32 { return (word & 0x00ff00ff) | (0x64006400 + (p.items >> 31)); }

// The four weights in one word of a run's codes.
fn weights_of(weights: Run, word: u32) -> vec4f {
  return fma(vec4f(weights.scale), fast_levels_of(word, weights.zero), vec4f(weights.offset));
}

// Sixteen bits, each moved to bit 4 of its own byte. The factor lays four shifted copies side by side.
fn fifth_bits(bits: u32) -> vec4u {
  let nibbles = (vec4u(bits) >> vec4u(0, 4, 8, 12)) & vec4u(0xf);
  return ((nibbles * 0x00204081) & vec4u(0x01010101)) << vec4u(4);
}

// Replaces each byte, which is below 16, by that entry of a table of sixteen bytes.
fn look_up(table: vec4u, codes: vec4u) -> vec4u {
  var found = vec4u();
  for (var shift = 0u; shift < 32; shift += 8) {
    let code = codes >> vec4u(shift);
    let odd_word = (code & vec4u(4)) != vec4u();
    let low = select(table.xxxx, table.yyyy, odd_word);
    let high = select(table.zzzz, table.wwww, odd_word);
    let word = select(low, high, (code & vec4u(8)) != vec4u());
    found |= ((word >> (8 * (code & vec4u(3)))) & vec4u(0xff)) << vec4u(shift);
  }
  return found;
}

// A block of 32 with one scale: low nibbles first, with 16 more bits for each half.
fn nibble_piece(q: vec4u, high_bits: u32, zero: f32, scale: f32, offset: f32) -> Piece {
  let first = field(q, 0, 4) | fifth_bits(high_bits);
  let second = field(q, 4, 4) | fifth_bits(high_bits >> 16);
  return Piece(Run(first, zero, scale, offset), Run(second, zero, scale, offset));
}

fn table_piece(q: vec4u, table: vec4u, scale: f32) -> Piece {
  return Piece(Run(look_up(table, field(q, 0, 4)), 128, scale, 0), Run(look_up(table, field(q, 4, 4)), 128, scale, 0));
}

// Groups 2·pair and 2·pair + 1 of a Q4_K or Q5_K block, whose first 16 bytes hold d, m and the six-bit scales.
fn k_piece(head: vec4u, pair: u32, first: vec4u, second: vec4u) -> Piece {
  let s = head.yzw >> vec3u(16 * (pair & 1));
  let early = s.xy & vec2u(0x3f3f);
  let late = (vec2u(s.z, s.z >> 4) & vec2u(0x0f0f)) | ((s.xy >> vec2u(2)) & vec2u(0x3030));
  let both = select(early, late, pair >= 2);
  let factors = unpack2x16float(head.x) * vec2f(1, -1);
  let even = factors * vec2f(both & vec2u(0xff));
  let odd = factors * vec2f(both >> vec2u(8));
  return Piece(Run(first, 0, even.x, even.y), Run(second, 0, odd.x, odd.y));
}

// Eight bytes of NVFP4, whose scale takes the code of NaN for zero. The levels are doubled.
fn nvfp4_run(q: vec2u, levels: vec4u, scale_byte: u32) -> Run {
  let scale = select(from_fp8_e4m3(scale_byte & 0x7f), 0, (scale_byte & 0x7f) == 0x7f);
  return Run(look_up(levels, field(vec4u(q, q >> vec2u(4)), 0, 4)), 128, 0.5 * scale, 0);
}

fn q2_k_run(block: u32, group: u32, q: vec4u) -> Run {
  let s = byte_w(block + group);
  let codes = field(q, 2 * ((group / 2) & 3), 2);
  return Run(codes, 0, half_w(block + 80) * f32(s & 0xf), -half_w(block + 82) * f32(s >> 4));
}

fn q3_k_run(block: u32, group: u32, q: vec4u, h: vec4u) -> Run {
  let low = extractBits(byte_w(block + 96 + group % 8), 4 * (group / 8), 4);
  let high = extractBits(byte_w(block + 104 + group % 4), 2 * (group / 4), 2);
  let codes = field(q, 2 * ((group / 2) & 3), 2) | (field(h, group / 2, 1) << vec4u(2));
  return Run(codes, 4, half_w(block + 108) * (f32(low + 16 * high) - 32), 0);
}

fn q6_k_run(block: u32, group: u32, low: vec4u, h: vec4u) -> Run {
  let codes = low | (field(h, 2 * ((group / 2) & 3), 2) << vec4u(4));
  return Run(codes, 32, half_w(block + 208) * (f32(byte_w(block + 192 + group) ^ 0x80) - 128), 0);
}`;

const FAST_LEVELS = /* wgsl */ `
fn fast_levels_of(word: u32, zero: f32) -> vec4f {
  return vec4f(unpack2x16float(biased_pair(word)), unpack2x16float(biased_pair(word >> 8))).xzyw - (1024 + zero);
}`;

/** Two differences at once. They are whole numbers below 2,048, so f16 holds them exactly. */
const FAST_LEVELS_IN_F16 = /* wgsl */ `
fn fast_levels_of(word: u32, zero: f32) -> vec4f {
  let even = bitcast<vec2<f16>>(biased_pair(word)) - f16(1024 + zero);
  let odd = bitcast<vec2<f16>>(biased_pair(word >> 8)) - f16(1024 + zero);
  return vec4f(vec4(even, odd)).xzyw;
}`;

/** Sixteen signed bytes as a vec4u, each raised by 128. */
function table(values: readonly number[]): string {
  const words = new Uint32Array(Uint8Array.from(values, (value) => value + 128).buffer);
  return `vec4u(${words.join(', ')})`;
}

const IQ4_NL_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const E2M1_DOUBLED_LEVELS = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

interface QuantDecoder {
  /** The columns, within its block, at which the two runs of piece `part` start. */
  readonly columns: string;
  /** Returns piece `part` of the block at byte `block`. */
  readonly decode: string;
}

const WHOLE_BLOCK = 'vec2u(0, 16)';
const NEIGHBOURING_RUNS = 'vec2u(0, 16) + 32 * part';
/** Sixteen bytes give the same half of two neighbouring groups of 32. */
const NEIGHBOURING_GROUPS = 'vec2u(0, 32) + 64 * (part / 2) + 16 * (part & 1)';

const DECODERS: Readonly<Record<QuantType, QuantDecoder>> = {
  q4_0: { columns: WHOLE_BLOCK, decode: 'return nibble_piece(sixteen_w(block + 2), 0, 8, half_w(block), 0);' },
  q4_1: {
    columns: WHOLE_BLOCK,
    decode: 'return nibble_piece(sixteen_w(block + 4), 0, 0, half_w(block), half_w(block + 2));',
  },
  q5_0: {
    columns: WHOLE_BLOCK,
    decode: 'return nibble_piece(sixteen_w(block + 6), sixteen_w(block + 2).x, 16, half_w(block), 0);',
  },
  q5_1: {
    columns: WHOLE_BLOCK,
    decode: 'return nibble_piece(sixteen_w(block + 8), word_w(block / 4 + 1), 0, half_w(block), half_w(block + 2));',
  },
  q8_0: {
    columns: WHOLE_BLOCK,
    decode: /* wgsl */ `
      let signs = vec4u(0x80808080);
      let d = half_w(block);
      return Piece(Run(sixteen_w(block + 2) ^ signs, 128, d, 0), Run(sixteen_w(block + 18) ^ signs, 128, d, 0));`,
  },
  iq4_nl: {
    columns: WHOLE_BLOCK,
    decode: `return table_piece(sixteen_w(block + 2), ${table(IQ4_NL_LEVELS)}, half_w(block));`,
  },
  mxfp4: {
    columns: WHOLE_BLOCK,
    decode: /* wgsl */ `
      // Half of 2^(e − 127), for the doubled levels. Below 2 that is a subnormal.
      let e = byte_w(block);
      let scale = bitcast<f32>(select((e - 1) << 23, 0x00200000u << e, e < 2));
      return table_piece(sixteen_w(block + 1), ${table(E2M1_DOUBLED_LEVELS)}, scale);`,
  },
  nvfp4: {
    columns: NEIGHBOURING_RUNS,
    decode: /* wgsl */ `
      let q = sixteen_w(block + 4 + 16 * part);
      let scales = word_w(block / 4) >> (16 * part);
      let levels = ${table(E2M1_DOUBLED_LEVELS)};
      return Piece(nvfp4_run(q.xy, levels, scales), nvfp4_run(q.zw, levels, scales >> 8));`,
  },
  iq4_xs: {
    columns: NEIGHBOURING_RUNS,
    decode: /* wgsl */ `
      let low = extractBits(word_w(block / 4 + 1), 4 * part, 4);
      let high = extractBits(word_w(block / 4), 16 + 2 * part, 2);
      let scale = half_w(block) * (f32(low + 16 * high) - 32);
      return table_piece(sixteen_w(block + 8 + 16 * part), ${table(IQ4_NL_LEVELS)}, scale);`,
  },
  q2_k: {
    columns: NEIGHBOURING_GROUPS,
    decode: /* wgsl */ `
      let q = sixteen_w(block + 16 + 32 * (part / 4) + 16 * (part & 1));
      let group = 4 * (part / 2) + (part & 1);
      return Piece(q2_k_run(block, group, q), q2_k_run(block, group + 2, q));`,
  },
  q3_k: {
    columns: NEIGHBOURING_GROUPS,
    decode: /* wgsl */ `
      let h = sixteen_w(block + 16 * (part & 1));
      let q = sixteen_w(block + 32 + 32 * (part / 4) + 16 * (part & 1));
      let group = 4 * (part / 2) + (part & 1);
      return Piece(q3_k_run(block, group, q, h), q3_k_run(block, group + 2, q, h));`,
  },
  q4_k: {
    columns: NEIGHBOURING_GROUPS,
    decode: /* wgsl */ `
      let q = sixteen_w(block + 16 + 16 * part);
      return k_piece(sixteen_w(block), part / 2, field(q, 0, 4), field(q, 4, 4));`,
  },
  q5_k: {
    columns: NEIGHBOURING_GROUPS,
    decode: /* wgsl */ `
      let pair = part / 2;
      let h = sixteen_w(block + 16 + 16 * (part & 1));
      let q = sixteen_w(block + 48 + 16 * part);
      let first = field(q, 0, 4) | (field(h, 2 * pair, 1) << vec4u(4));
      let second = field(q, 4, 4) | (field(h, 2 * pair + 1, 1) << vec4u(4));
      return k_piece(sixteen_w(block), pair, first, second);`,
  },
  q6_k: {
    columns: 'vec2u(0, 64) + 128 * (part / 4) + 16 * (part & 3)',
    decode: /* wgsl */ `
      let q = sixteen_w(block + 16 * part);
      let h = sixteen_w(block + 128 + 32 * (part / 4) + 16 * (part & 1));
      let group = 8 * (part / 4) + (part & 3);
      return Piece(q6_k_run(block, group, field(q, 0, 4), h), q6_k_run(block, group + 4, field(q, 4, 4), h));`,
  },
};

/** `decode_piece` and `piece_columns` for an operand `w` of this type. */
export function quantLibrary(dtype: QuantType, nativeF16: boolean): Library {
  const { elements, bytes } = BLOCKS[dtype];
  const { columns, decode } = DECODERS[dtype];
  const pieces = elements / PIECE;
  return library(/* wgsl */ `${COMMON}
${nativeF16 ? FAST_LEVELS_IN_F16 : FAST_LEVELS}

    fn piece_columns(piece: u32) -> vec2u {
      let part = piece & ${pieces - 1};
      return piece / ${pieces} * ${elements} + ${columns};
    }

    fn decode_piece(row_start: u32, piece: u32) -> Piece {
      let block = row_start + piece / ${pieces} * ${bytes};
      let part = piece & ${pieces - 1};
      ${decode}
    }`);
}
