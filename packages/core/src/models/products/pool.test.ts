import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { rowMultiplier } from '@opdiff/harness/bounds/dot';
import { bounded } from '@opdiff/harness/expected';
import { F32_ARITHMETIC } from '@opdiff/harness/precision';
import { seededWeights } from '@opdiff/harness/quant/sources';
import { Stream } from '@opdiff/harness/random';
import { zeroTensor } from '@opdiff/harness/tensor';
import { afterAll, expect, test } from 'vitest';
import { builtFile } from '../../built-files.ts';
import { ProductPool } from './pool.ts';
import { awaitOthers, takePart, withCounters } from './shared-product.ts';

const pool = new ProductPool(3, 0);
afterAll(() => pool.end());

/** It leaves out the tensor's first three rows, and a gap between the vectors' results. */
function productOf({ dtype = 'f32', rows, cols, tokens, arithmetic = {} }) {
  const tensor = zeroTensor(dtype, [rows + 3, cols]);
  seededWeights(1)(tensor, new Stream('w'));
  const vectors = Array.from({ length: tokens }, (_, token) => {
    const stream = new Stream(`x${token}`);
    return { values: Float64Array.from({ length: cols }, (_, i) => stream.uniform(i, -1, 1)), at: token * (rows + 1) };
  });
  const y = bounded(tokens * (rows + 1));
  return { y, rows: { tensor, first: 3, count: rows }, vectors, arithmetic: { ...F32_ARITHMETIC, ...arithmetic } };
}

function onOneThread(shape) {
  const product = productOf(shape);
  rowMultiplier(product)(0, shape.rows);
  return product.y;
}

const sameBits = (a, b) => Buffer.from(a.buffer).equals(Buffer.from(b.buffer));

test.each([
  { why: 'two slabs', rows: 4301, cols: 1024, tokens: 3 },
  { why: 'the taller blocks of many vectors', dtype: 'q4_0', rows: 300, cols: 32, tokens: 130 },
  { why: 'quant blocks at odd addresses', dtype: 'mxfp4', rows: 1001, cols: 96, tokens: 17 },
  { why: '8-bit activations', dtype: 'q4_k', rows: 999, cols: 512, tokens: 3, arithmetic: { operands: 'q8' } },
  { why: 'values alone', dtype: 'bf16', rows: 333, cols: 513, tokens: 9, arithmetic: { valuesOnly: true } },
])('threads give the bits that one thread gives: $why', (shape) => {
  const product = productOf(shape);
  expect(pool.share(product)).toBe(true);
  const { value, radius } = onOneThread(shape);
  expect([sameBits(product.y.value, value), sameBits(product.y.radius, radius)]).toEqual([true, true]);
});

test('a small product, the first large ones, and any product on one core, is left to the caller', () => {
  expect(pool.share(productOf({ rows: 64, cols: 64, tokens: 2 }))).toBe(false);
  expect(new ProductPool(2).share(productOf({ rows: 1024, cols: 1024, tokens: 2 }))).toBe(false);
  expect(new ProductPool(1, 0).share(productOf({ rows: 1024, cols: 1024, tokens: 2 }))).toBe(false);
});

test('so is a product whose scales are tensors of their own', () => {
  const product = productOf({ rows: 1024, cols: 1024, tokens: 2 });
  const tensor = zeroTensor('fp8_e4m3_block', [1027, 1024]);
  expect(pool.share({ ...product, rows: { ...product.rows, tensor } })).toBe(false);
});

test('a helper thread can do a whole product by itself', async () => {
  const shape = { rows: 50, cols: 64, tokens: 3 };
  const shared = () => new Float64Array(new SharedArrayBuffer(8 * 3 * 51));
  const product = withCounters({ ...productOf(shape), y: { value: shared(), radius: shared() } });
  const worker = new Worker(builtFile('product-thread.js'));
  await once(worker, 'online');
  worker.postMessage(product);
  expect(awaitOthers(product)).toBe(true);
  await worker.terminate();
  expect(product.y).toEqual(onOneThread(shape));
});

test('rows that a thread claims and never finishes are not taken for done', () => {
  const product = withCounters(productOf({ rows: 50, cols: 64, tokens: 3 }));
  product.counters[0] = 16;
  takePart(product);
  expect(awaitOthers(product, 10)).toBe(false);
});
