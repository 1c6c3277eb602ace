import { describe, expect, test } from 'vitest';
import { describeElement, judgeOutput, rejectsZeros } from './compare.ts';
import { exact } from './expected.ts';
import { tensorOfValues } from './tensor.ts';

const within = (value, radius) => ({ value: Float64Array.from(value), radius: Float64Array.from(radius) });
const ratio = (dtype, got, expected) => judgeOutput(tensorOfValues(dtype, [got.length], got), expected).ratio;

describe('a bounded output', () => {
  test('is judged by its worst element', () => {
    const got = tensorOfValues('f32', [3], [1.25, 4, 6]);
    expect(judgeOutput(got, within([1, 2, 3], [0.5, 0.5, 2]))).toEqual({ ratio: 4, worst: 1, wrong: 2 });
  });

  test('fails on NaN and infinity', () => {
    expect(ratio('f32', [Number.NaN], within([1], [1e30]))).toBe(Infinity);
    expect(ratio('f32', [Infinity], within([1], [1e30]))).toBe(Infinity);
    expect(ratio('f32', [1], within([2], [Number.NaN]))).toBe(Infinity);
  });

  test('must be finite where the true result fits, however wide its radius; and is free where that is undefined', () => {
    expect(ratio('f16', [Infinity], within([100], [Infinity]))).toBe(Infinity);
    expect(ratio('f16', [Infinity], within([70_000], [1]))).toBe(0);
    expect(ratio('bf16', [0], within([NaN], [Infinity]))).toBe(0);
  });

  test('takes zeros of either sign at radius zero, and nothing else', () => {
    expect(ratio('f32', [-0], within([0], [0]))).toBe(0);
    expect(ratio('f32', [2 ** -149], within([0], [0]))).toBe(Infinity);
  });

  test('may round to either f16 neighbour, unless f16 holds the exact value', () => {
    expect([2048, 2050, 2052].map((got) => ratio('f16', [got], within([2049], [0])))).toEqual([0.5, 0.5, 1.5]);
    expect(ratio('f16', [2050], within([2048], [0]))).toBe(Infinity);
  });
});

describe('an exact output', () => {
  test('keeps the sign of zero, subnormals and NaN', () => {
    expect(ratio('f32', [0], exact([-0]))).toBe(Infinity);
    expect(ratio('f32', [0], exact([2 ** -140]))).toBe(Infinity);
    expect(ratio('f32', [Number.NaN, -0], exact([Number.NaN, -0]))).toBe(0);
  });

  test('may take either neighbour of a value that its type cannot hold', () => {
    expect([255, 256, 258, 260].map((got) => ratio('bf16', [got], exact([257])))).toEqual([Infinity, 0, 0, Infinity]);
  });
});

test('a radius that reaches zero is no evidence, unless zero is the answer', () => {
  expect(rejectsZeros('f32', within([1, 5], [2, 6]))).toBe(false);
  expect(rejectsZeros('f32', within([1, 5], [2, 4]))).toBe(true);
  expect(rejectsZeros('f32', within([0, 1e-40], [1, 1]))).toBeUndefined();
});

test('an element is described by its coordinates', () => {
  const got = tensorOfValues('f32', [2, 2], [0, 0, 3, 0]);
  expect(describeElement('y', got, within([0, 0, 5, 0], [0, 0, 0, 0]), 2)).toBe(
    'y[1, 0]: got 3, expected 5, allowed ±0',
  );
});
