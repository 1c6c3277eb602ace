import { describe, expect, test } from 'vitest';
import { describeGolden } from '../../../../test/support/golden.ts';
import { GOLDEN_TYPES, goldenQuants } from '../../../../test/support/golden-quants.ts';
import { StoredRows } from './rows.ts';

describeGolden("quant blocks decode to ggml's values", () => {
  test.each(GOLDEN_TYPES)('%s', (type) => {
    const { blocks, values: expected } = goldenQuants(type);
    const rows = new StoredRows(blocks, type, 512, 512);
    const decoded = new Float32Array(expected.length);
    for (let row = 0; row < expected.length / 512; row++) rows.read(row, decoded, row * 512);
    // Adding zero drops the sign of a zero, which means nothing here.
    expect(decoded.map((value) => value + 0)).toEqual(expected.map((value) => value + 0));
  });
});

function narrowed(type: 'f16' | 'bf16', values: Float32Array): Uint16Array {
  const bits = new Uint16Array(values.length);
  new StoredRows(bits, type, values.length, values.length).write(0, values, 0);
  return bits;
}

function widened(type: 'f16' | 'bf16', bits: Uint16Array): Float32Array {
  const rows = new StoredRows(bits, type, bits.length, bits.length);
  rows.load(0);
  return rows.values;
}

/** Far quicker than a deep comparison of 30,000 elements. */
function firstDifference(got: Uint16Array, expected: Uint16Array): number {
  return expected.findIndex((bits, i) => bits !== got[i]);
}

describe.each([
  { type: 'f16', infinity: 0x7c00, known: { 1: 2 ** -24, 1024: 2 ** -14, 15360: 1, 31743: 65504, 49408: -2.5 } },
  { type: 'bf16', infinity: 0x7f80, known: { 1: 2 ** -133, 16256: 1, 16457: 3.140625, 49184: -2.5 } },
] as const)('$type', ({ type, infinity, known }) => {
  const finite = Uint16Array.from({ length: infinity }, (_, bits) => bits);
  const values = widened(type, finite);

  test('widens to known values', () => {
    expect([...widened(type, Uint16Array.from(Object.keys(known), Number))]).toEqual(Object.values(known));
  });

  test('every finite value of either sign comes back unchanged', () => {
    expect(firstDifference(narrowed(type, values), finite)).toBe(-1);
    expect(
      firstDifference(
        narrowed(
          type,
          values.map((value) => -value),
        ),
        finite.map((bits) => bits | 0x8000),
      ),
    ).toBe(-1);
  });

  test('a value between two goes to the nearer, and a tie to the even one', () => {
    const between = (share: number) => values.slice(0, -1).map((low, i) => low + share * (values[i + 1] - low));
    const lower = finite.slice(0, -1);
    expect(firstDifference(narrowed(type, between(0.499)), lower)).toBe(-1);
    expect(
      firstDifference(
        narrowed(type, between(0.501)),
        lower.map((bits) => bits + 1),
      ),
    ).toBe(-1);
    expect(
      firstDifference(
        narrowed(type, between(0.5)),
        lower.map((bits) => bits + (bits % 2)),
      ),
    ).toBe(-1);
  });

  test('overflow, infinity and NaN', () => {
    const special = widened(type, narrowed(type, Float32Array.of(3.4e38, -Infinity, Number.NaN)));
    expect([...special]).toEqual([Infinity, -Infinity, Number.NaN]);
  });
});
