import { shrink, timeLimit } from '@opdiff/harness/diagnose/shrink';
import { roundTo } from '@opdiff/harness/float';
import { expect, test } from 'vitest';
import { caseOf, check, matvec, rmsNorm } from './support.ts';

async function findingOf(op: string, kernel, ...ids: string[]) {
  const { findings } = await check(() => ({ [op]: kernel }), { cases: ids.map((id) => caseOf(`${op}:${id}`)) });
  expect(findings).toHaveLength(1);
  return findings[0];
}

/** Each column counts `times`. */
function counting(times: (col: number) => number) {
  return ({ w, x, y }, params) => matvec()({ w, x: x.map((value, col) => value * times(col)), y }, params);
}

test.each([
  ['leaves out column 77', (col) => Number(col !== 77)],
  ['leaves out columns from 200 on', (col) => Number(col < 200)],
  ['counts columns 64, 128, 192 and 1 more (one in every 64) twice', (col) => (col > 0 && col % 64 === 0 ? 2 : 1)],
])('a probe shows that a sum %s', async (words, times) => {
  const { diagnosis } = await findingOf('matvec', counting(times), 'rows=9,cols=261,input=sweep', 'rows=9,cols=5');
  expect(diagnosis).toBe(`the sum over 261 columns ${words}, in matvec:rows=9,cols=261,input=sweep`);
});

const but =
  (place: number, times = 0) =>
  (each: number) =>
    each === place ? times : 1;

/** Of one head. Each element counts so often in q·k, and each key in the total and in the sum of values. */
function attention({ inScore = but(-1), inTotal = but(-1), inValues = but(-1) }) {
  return ({ q, cache_k, cache_v, y }, { tokens, head_dim, cache_len, window, scale }) => {
    const rowOf = (all, row): number[] => [...all.subarray(row * head_dim, (row + 1) * head_dim)];
    for (let token = 0; token < tokens; token++) {
      const keys = [...Array(cache_len + token + 1).keys()].slice(-window);
      const score = (key) =>
        rowOf(q, token).reduce((sum, each, i) => sum + inScore(i) * each * cache_k[key * head_dim + i], 0);
      const weights = keys.map((key) => Math.exp(scale * score(key)));
      const total = keys.reduce((sum, key, j) => sum + inTotal(key) * weights[j], 0);
      for (let i = 0; i < head_dim; i++)
        y[token * head_dim + i] =
          keys.reduce((sum, key, j) => sum + inValues(key) * weights[j] * cache_v[key * head_dim + i], 0) / total;
    }
  };
}

test.each([
  ['the sum over 52 keys leaves out key 43', { inTotal: but(43), inValues: but(43) }],
  ["the sum of values over 52 keys leaves out key 43, but the softmax's total is right", { inValues: but(43) }],
  ["the softmax's total over 52 keys leaves out key 43, but the sum of values is right", { inTotal: but(43) }],
  ['q·k over 8 elements of a head leaves out element 5', { inScore: but(5) }],
  ['q·k over 8 elements of a head counts element 2 twice', { inScore: but(2, 2) }],
])('under a window too, attention shows that %s', async (words, counts) => {
  const id = 'tokens=12,heads=1,kv_heads=1,head_dim=8,cache_len=40,window=20';
  expect((await findingOf('attention', attention(counts), id)).diagnosis.split(', in ')[0]).toBe(words);
});

test('a lost term is named beside a rounding that is not declared', async () => {
  const rounding = ({ w, x, y }, params) =>
    counting(but(77))({ w, x: x.map((each) => roundTo('bf16', each)), y }, params);
  const ids = ['rows=9,cols=261,input=sweep', 'rows=9,cols=20', 'rows=9,cols=30', 'rows=9,cols=40'];
  expect((await findingOf('matvec', rounding, ...ids)).diagnosis).toMatch(/leaves out column 77, .* smaller errors/);
});

test('a bf16 result that is 2% off is called that', async () => {
  const fromBf16 = (bits: Uint16Array) => new Float32Array(Uint32Array.from(bits, (each) => each << 16).buffer);
  const run = ({ w, x, y }, params) => {
    const exact = new Float32Array(y.length);
    matvec()({ w, x: fromBf16(x), y: exact }, params);
    y.set(new Uint32Array(exact.map((each) => roundTo('bf16', 0.98 * each)).buffer).map((bits) => bits >>> 16));
  };
  const kernel = { run, accepts: { act_type: ['bf16'] }, precision: { operands: 'bf16' } };
  const ids = [2, 3, 5].map((cols) => `rows=40,cols=${cols},act_type=bf16`);
  expect((await findingOf('matvec', kernel, ...ids)).diagnosis).toBe('y is off by a constant factor of 0.98');
});

test('a clamp that gives the outputs of doubled terms on a probe is not called that', async () => {
  const clamping = matvec({ term: (w, x) => w * Math.max(-448, Math.min(448, x)) });
  const { diagnosis = '' } = await findingOf('matvec', clamping, 'rows=16,cols=64,input=cancelling');
  expect(diagnosis).not.toMatch(/twice|leaves out/);
});

test('a known fault that fits one failure is named only if the cases near it agree', async () => {
  const faultOf = async (isSeen: (col: number) => boolean) => {
    const run = ({ x, indices }, { cols }) => {
      indices[0] = [...Array(cols).keys()].filter(isSeen).reduce((best, col) => (x[col] > x[best] ? col : best));
    };
    return (await findingOf('top_k', run, 'rows=1,cols=259,k=1,input=diagonal')).fault;
  };
  expect(await faultOf((col) => col < 256)).toBe('one-pass-only');
  expect(await faultOf((col) => col !== 258)).toBeUndefined();
});

test('a place is named only where the error stands out', async () => {
  const offBy = (factorAt: (index: number) => number) => (operands, params) => {
    rmsNorm(operands, params);
    operands.y.set(operands.y.map((each, index) => each * factorAt(index)));
  };
  const diagnosisOf = async (factorAt: (index: number) => number, input: string) => {
    const kernel = { run: offBy(factorAt), precision: { operands: 'f16' } };
    return (await findingOf('rms_norm', kernel, `rows=3,cols=96,input=${input}`)).diagnosis ?? '';
  };
  expect(await diagnosisOf(() => 1.025, 'lone')).not.toMatch(/only at/);
  expect(await diagnosisOf((index) => (index % 96 > 92 ? 1.025 : 1), 'uniform')).toMatch(/only at cols 93 to 95/);
});

test('a NaN is called a NaN where outputs start as NaN, and an untouched output never written', async () => {
  const spoilt = (operands, params) => (params.rows > 1 ? operands.y.fill(Number.NaN) : matvec()(operands, params));
  expect((await findingOf('matvec', spoilt, 'rows=5,cols=4,poison=nan', 'rows=1,cols=4,poison=nan')).diagnosis).toMatch(
    /^y is NaN/,
  );
  expect((await findingOf('matvec', () => {}, 'rows=5,cols=3')).diagnosis).toMatch(/never written/);
});

test('a finding has its worst case, with the elements around the worst one', async () => {
  const kernel = (operands, params) => {
    matvec()(operands, params);
    operands.y[params.rows >> 1] += params.rows === 20 ? 1000 : 1;
  };
  const ids = [3, 20, 40].map((rows) => `rows=${rows},cols=4,input=integers`);
  const { worst, heatMap } = await findingOf('matvec', kernel, ...ids);
  expect([worst.case, heatMap.case]).toEqual([`matvec:${ids[1]}`, `matvec:${ids[1]}`]);
  expect(worst.elements.map(({ status }) => status).join()).toBe('right,right,right,worst,right,right,right');
  const { element, got, expected } = worst.elements[3];
  expect([element, got - expected]).toEqual(['y[10]', 1000]);
});

test('shrinking stops at its time limit, with the smallest failure so far', async () => {
  let tries = 0;
  const inTime = timeLimit(() => 4000 * tries);
  const fails = async ({ params }) => ++tries > 0 && params.cols > 1;
  const { params } = await shrink(caseOf('matvec:rows=9,cols=999'), {}, 160, fails, inTime);
  expect([tries, params.rows, params.cols]).toEqual([3, 1, 2]);
});
