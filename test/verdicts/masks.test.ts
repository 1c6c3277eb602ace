import { describe, expect, test } from 'vitest';
import { caseOf, check } from './support.ts';

/** The status of one case on each kernel. */
async function statuses(id, kernels) {
  const ops = () => ({ [id.split(':')[0]]: kernels.map((kernel, index) => ({ name: String(index), ...kernel })) });
  return (await check(ops, { cases: [caseOf(id)] })).results.map(({ status }) => status);
}

describe('what masks bring', () => {
  const argmaxFrom = (start) => ({
    run({ x, index }, { cols }) {
      let best = start;
      index[0] = 0;
      for (let col = 0; col < cols; col++) if (x[col] > best) [best, index[0]] = [x[col], col];
    },
  });

  test.each(['far_below', 'largest'])('argmax may not start from −10³⁰: %s', async (input) => {
    const id = `argmax:rows=1,cols=5,input=${input}`;
    expect(await statuses(id, [argmaxFrom(-Infinity), argmaxFrom(-1e30)])).toEqual(['pass', 'fail']);
  });

  const topKMarking = (mark) => ({
    run({ x, indices }, { k }) {
      const scores = [...x];
      for (let slot = 0; slot < k; slot++) {
        indices[slot] = scores.indexOf(Math.max(...scores.filter((score) => !Number.isNaN(score))));
        scores[indices[slot]] = mark;
      }
    },
  });

  test('top_k takes distinct columns when too few scores are finite', async () => {
    const kernels = [topKMarking(Number.NaN), topKMarking(-Infinity)];
    expect(await statuses('top_k:rows=1,cols=9,k=4,input=masked', kernels)).toEqual(['pass', 'fail']);
  });

  const toBf16 = (narrow) => ({
    accepts: { to_type: ['bf16'] },
    run: ({ x, y }) => y.set(new Uint32Array(x.buffer, x.byteOffset, x.length).map(narrow)),
  });
  const truncating = toBf16((bits) => bits >>> 16);
  const adding = toBf16((bits) => (bits + 0x8000) >>> 16);
  const saturating = toBf16((bits) => ((bits >>> 16) & 0x8000) | Math.min((bits >>> 16) & 0x7fff, 0x7f7f));

  test.each([
    ['largest', ['pass', 'pass', 'pass']],
    ['infinities', ['pass', 'pass', 'fail']],
    ['nans', ['pass', 'fail', 'fail']],
  ])('a cast may overflow either way, and keeps ∞ and NaN: %s', async (input, wanted) => {
    expect(await statuses(`cast:count=8,to_type=bf16,input=${input}`, [truncating, adding, saturating])).toEqual(
      wanted,
    );
  });
});
