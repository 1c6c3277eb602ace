import { withSpecs } from '@opdiff/core/load/own-specs';
import { tracedSpec } from '@opdiff/core/load/traced-specs';
import { repairedCase } from '@opdiff/harness/case';
import { describe, expect, test } from 'vitest';

/** The op `scale` of a client that traces `x * factor(n)`. */
function scaleOf(source: string, factor: (n: number) => number) {
  const described = {
    dtype: 'f32',
    inputs: { x: { shape: [[['n']]], dtype: 'f32' } },
    outputs: { y: 'f32' },
    sizes: { n: { default: 5 } },
  };
  const ask = ({ header: { sizes }, payloads: [x] = [] }) => {
    if (x !== undefined) {
      const values = new Float64Array(x.slice().buffer);
      return { header: {}, payloads: [values.map((value) => value * factor(sizes.n))] };
    }
    const steps = [
      { op: 'input', of: [], name: 'x' },
      { op: 'number', of: [], value: factor(sizes.n) },
      { op: 'mul', of: [0, 1] },
    ];
    return { header: { steps, outputs: { y: 2 } }, payloads: [] };
  };
  return tracedSpec({ ask, askAsync: async () => ({ header: described }) }, source, 'scale');
}

describe('two clients that trace an op of one name', () => {
  const clash = /exec:a and exec:b both define scale, with different references/;
  const merged = async (factor: (n: number) => number) =>
    withSpecs([await scaleOf('exec:a', () => 3)], [await scaleOf('exec:b', factor)]);

  test('share it if they have the same reference', async () => {
    const [spec, ...more] = await merged(() => 3);
    expect([repairedCase(spec, { n: 200 }).id, more]).toEqual(['scale:n=200', []]);
  });

  test('are refused if they have not', async () => {
    await expect(merged(() => 7)).rejects.toThrow(clash);
  });

  test('are refused at the first size at which they differ', async () => {
    const [spec] = await merged((n) => (n < 100 ? 3 : 7));
    expect(() => repairedCase(spec, { n: 200 })).toThrow(clash);
  });
});
