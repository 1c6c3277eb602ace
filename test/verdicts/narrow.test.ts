import { BackendAbsent } from '@opdiff/harness/errors';
import { describeUnrunValues, whyUnchecked } from '@opdiff/harness/plan/coverage';
import { drawCase } from '@opdiff/harness/trial/draw';
import { describe, expect, test } from 'vitest';
import { caseOf, check, matvec, planOf } from './support.ts';

const TABLE = ['64x64', '192x576', '576x1536'];

describe('supports does not collapse the cases of a kernel that', () => {
  test.each([
    [
      'ties two sizes and fixes a choice',
      'gated_delta_rule',
      (p) => p.key_dim === p.value_dim && p.head_order === 'tiled',
      { key_dim: [33, 128], tokens: [65, 1025] },
    ],
    ['holds two sizes in proportion', 'attention', (p) => p.heads === 4 * p.kv_heads, { kv_heads: [2, 3] }],
    ['ties three sizes', 'matmul', (p) => p.rows === p.cols && p.cols === p.tokens, { tokens: [65] }],
    [
      'ties a real to a size',
      'attention',
      (p) => p.scale === 1 / Math.sqrt(p.head_dim) && p.has_sinks,
      { head_dim: [64, 128] },
    ],
    [
      'takes pairs that follow no rule',
      'gated_delta_rule',
      (p) => ['1,1', '192,128'].includes(`${p.key_dim},${p.value_dim}`),
      { key_dim: [192] },
    ],
    ['takes one odd size besides 1', 'matvec', (p) => p.cols === 1 || p.cols === 777, { cols: [777], rows: [257] }],
    ['takes one wide row besides 1', 'matvec', (p) => p.cols === 1 || p.cols === 90 * 32, { cols: [2880] }],
    [
      'looks its shapes up in a table',
      'matvec',
      (p) => TABLE.includes(`${p.rows}x${p.cols}`),
      { rows: [64, 192, 576], cols: [64, 1536] },
    ],
    [
      'fixes three sizes and gives no reason',
      'attention',
      (p) => p.heads === 36 && p.kv_heads === 9 && p.head_dim === 72,
      { heads: [36], tokens: [1, 2] },
    ],
    ['has an upper limit', 'matvec', (p) => p.cols <= 1000 || 'at most 1000', { cols: [1000] }],
  ])('%s', async (_title, op, supports, wanted) => {
    const { cases, valuesOf } = await planOf(op, { supports });
    expect(cases.filter(({ params }) => supports(params) !== true)).toEqual([]);
    for (const [name, values] of Object.entries(wanted)) expect(valuesOf(name)).toEqual(expect.arrayContaining(values));
  });
});

describe('a kernel that declares its params', () => {
  test('gets every listed value and no other, with the other sizes as the named cases have them', async () => {
    const params = {
      key_dim: [23, 37],
      value_dim: (p) => p.key_dim + 100,
      head_order: ['tiled'],
      key_heads: () => [1, 3],
    };
    const { valuesOf } = await planOf('gated_delta_rule', { params });
    expect(['key_dim', 'value_dim', 'head_order', 'key_heads'].map(valuesOf)).toEqual([
      [23, 37],
      [123, 137],
      ['tiled'],
      [1, 3],
    ]);
    expect(valuesOf('tokens')).toEqual(expect.arrayContaining([1, 2, 5, 15, 17]));
  });

  test('gets a listed value that is far larger than any named case', async () => {
    expect((await planOf('matvec', { params: { rows: [3, 50_000], cols: [4097] } })).valuesOf('rows')).toEqual([
      3, 50_000,
    ]);
  });

  test('gets every value that a function lists, and a convention that it takes at one odd shape only', async () => {
    const { valuesOf } = await planOf('matvec', {
      accepts: { w_type: ['f32', 'f16'] },
      params: { cols: () => [100, 102, 104, 9000] },
      supports: (p) => p.w_type === 'f32' || p.rows === 4321,
    });
    expect([valuesOf('cols'), valuesOf('w_type')]).toEqual([
      [100, 102, 104, 9000],
      ['f32', 'f16'],
    ]);
  });

  test("gets a model's head, and hears of a listed value that is too large or that it refuses", async () => {
    const params = { rows: [151_936, 10_000_000, 77], cols: [4096] };
    const { plan, valuesOf } = await planOf('matvec', { params, supports: (p) => p.rows > 77 });
    expect(valuesOf('rows')).toEqual([151_936]);
    expect(describeUnrunValues(plan)).toEqual([
      expect.stringMatching(/rows=10000000, which never ran: .* too large/),
      expect.stringMatching(/rows=77, which never ran: it refused/),
    ]);
  });

  test.each([
    [[1], /params in .* must be an object/],
    [{ colls: [1] }, /unknown param "colls".*"cols"/],
    [{ cols: 64 }, /must be a list of values, or a function/],
    [{ cols: [0] }, /cols must be a whole number, 1 or more, not 0/],
    [{ w_type: ['f16'] }, /list it in accepts/],
    [{ cols: (p) => p.row }, /params.cols of matvec .* gave \[undefined\]/],
  ])('is told what is wrong with %o', async (params, message) => {
    await expect(planOf('matvec', { params })).rejects.toThrow(message);
  });
});

describe('the cases of a kernel for heads of 64 or 128', () => {
  const tiled = { params: { head_dim: [64, 128] }, accepts: { act_type: ['f32', 'bf16'] } };
  const longProbes = ({ cases }) => cases.filter(({ params }) => params.input === 'sweep' && params.cache_len > 4000);

  test('pass every count limit, and have long probes wherever it declares 16 bits', async () => {
    const precision = ({ act_type }) => ({ operands: act_type });
    const { cases, valuesOf } = await planOf('paged_attention', { ...tiled, precision });
    for (const name of ['heads', 'cache_len', 'window', 'block_size', 'table_len']) {
      expect(valuesOf(name).at(-1), name).toBeGreaterThan(65_535);
    }
    expect(cases.some(({ params }) => params.tokens > 256 && params.cache_len > 256)).toBe(true);
    expect(new Set(longProbes({ cases }).map(({ params }) => params.act_type))).toEqual(new Set(['bf16']));
    expect(longProbes(await planOf('paged_attention', tiled))).toEqual([]);
  });
});

test('a 16-bit kernel for one row sweeps its width over several cases', async () => {
  const { cases } = await planOf('rms_norm', { params: { rows: [1], cols: [96] }, precision: { operands: 'bf16' } });
  const sweeps = cases.filter(({ params }) => params.input === 'sweep').map(({ id }) => drawCase(caseOf(id), 0));
  const live = sweeps.flatMap(({ inputs }) => [...inputs.x.data.keys()].filter((col) => inputs.x.data[col] !== 0));
  expect(new Set(live).size).toBe(96);
});

test('a kernel that declares f16 gets no input that f16 cannot hold', async () => {
  const inputsAt = async (operands) => (await planOf('softmax', { precision: { operands } })).valuesOf('input');
  expect(await inputsAt('bf16')).toContain('far_below');
  expect(await inputsAt('f16')).not.toContain('far_below');
});

describe('a kernel is unchecked', () => {
  const unchecked = ({ notes }) => notes.filter(({ kind }) => kind === 'unchecked').map(({ text }) => text);

  test('if every case proves nothing', async () => {
    const precision = { operands: 'bf16', accumulate: 'bf16', rounding: 'any' };
    const supports = (p) => p.rows === 1 && p.cols === 60_000 && p.input === 'uniform';
    const outcome = await check(() => ({ matvec: { precision, params: { cols: [60_000] }, supports, run: matvec() } }));
    expect(outcome.withStatus('pass')).toEqual([]);
    expect(unchecked(outcome)).toEqual([expect.stringContaining('every case proved nothing')]);
  });

  test('if a size that it takes larger got a verdict only at 1', async () => {
    const { plan, cases } = await planOf('matvec', {});
    expect(whyUnchecked(plan, cases)).toEqual([]);
    const short = cases.filter(({ params }) => params.cols === 1);
    expect(whyUnchecked(plan, short)).toContainEqual(expect.stringContaining('takes cols above 1'));
  });

  test('if it takes no size above 1, unless it declares that', async () => {
    const reasons = async (declarations) => {
      const { plan, cases } = await planOf('silu_mul', declarations);
      return whyUnchecked(plan, cases);
    };
    expect(await reasons({ supports: (p) => p.count === 1 })).toEqual([expect.stringContaining('above 1')]);
    expect(await reasons({ params: { count: [1] } })).toEqual([]);
  });

  test('but not for what the machine lacks, nor for a size that it takes only at 1', async () => {
    const lacking = {
      supports() {
        throw new BackendAbsent('no subgroups');
      },
      run() {},
    };
    const outcome = await check(() => ({
      silu_mul: lacking,
      matvec: { supports: (p) => p.rows === 1, run: matvec() },
    }));
    expect(unchecked(outcome)).toEqual([]);
    expect(outcome.withStatus('skip').map(({ reason }) => reason)).toContain('no subgroups');
  });
});

test("a convention that the op lacks gets a note in a kernel's own accepts, and not in its backend's", async () => {
  const accepts = { ties: ['any'] };
  const options = { randomCases: 0 };
  const own = await check(() => ({ matvec: { accepts, run: matvec() } }), options);
  expect(own.notes).toMatchObject([
    { text: expect.stringContaining('accepts lists ties, which matvec does not have') },
  ]);
  expect((await check(() => ({ matvec: matvec() }), options, { accepts })).notes).toEqual([]);
});

test('a result lists all that is wrong in its case, and throws give no op up', async () => {
  const run = (operands, params) => {
    if (params.cols > 5) throw new Error('not yet');
    matvec()(operands, params);
    const { x, y } = operands;
    for (const array of [x, y]) new Float32Array(array.buffer, array.byteOffset, array.length + 1)[array.length] = 0;
    x[0] = 123;
    y[0] = NaN;
  };
  const { withStatus } = await check(() => ({ matvec: run }));
  expect(withStatus('fail')[0].symptoms).toEqual([
    'wrong',
    'nan',
    'write-past-the-end:y',
    'input-changed:x',
    'write-past-the-end:x',
  ]);
  expect(withStatus('skip')).toEqual([]);
});

test('a kernel that narrows only for many tokens gets the long probes too', async () => {
  const precision = ({ tokens }) => (tokens >= 16 ? { operands: 'bf16' } : {});
  const longestSweep = ({ cases }) =>
    Math.max(...cases.filter(({ params }) => params.input === 'sweep').map(({ params }) => params.cols));
  expect(longestSweep(await planOf('matmul', {}))).toBeLessThan(1024);
  expect(longestSweep(await planOf('matmul', { precision }))).toBeGreaterThan(4096);
});
