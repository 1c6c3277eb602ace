import { roundTo } from '@opdiff/harness/float';
import { describe, expect, test } from 'vitest';
import { caseOf, check, matvec, rmsNorm } from './support.ts';

const casesIn = (command) => [...command.matchAll(/--case '?([^\s']+)/g)].map(([, id]) => caseOf(id));

test('a dropped tail is one finding, shrunk, named and repeatable', async () => {
  const ops = () => ({ matvec: matvec({ columns: (cols) => (cols > 64 ? cols - (cols % 64) : cols) }) });
  const { findings, withStatus } = await check(ops);
  expect(findings).toHaveLength(1);
  const [finding] = findings;
  expect(finding.smallest).toMatch(/^matvec:rows=1,cols=65\b/);
  expect(finding.diagnosis).toMatch(/last partial block/);
  expect(finding.failsWhen).toMatch(/cols is not a multiple of 64/);
  expect(finding.cases).toEqual(withStatus('fail').map((result) => result.case));
  expect(finding.repeat).toBe(`opdiff run --backend ./mine.ts --seed 0 --case '${finding.smallest}'`);
  expect((await check(ops, { cases: casesIn(finding.repeat) })).results[0].reason).toBe(finding.reason);
});

test('a bug that no known fault models is described, and given no name', async () => {
  const scaled = matvec({ term: (weight, value) => 1.37 * weight * value });
  const { findings } = await check(() => ({ matvec: scaled }));
  expect(findings).toHaveLength(1);
  expect(findings[0].fault).toBeUndefined();
  expect(findings[0].diagnosis).toMatch(/constant factor of 1\.37/);
});

test('two bugs in one kernel are two findings', async () => {
  const twoBugs = (operands, params) => {
    if (params.rows === 1) throw new Error('one row');
    matvec({ columns: (cols) => cols - 1 })(operands, params);
  };
  const { findings } = await check(
    () => ({ matvec: { run: twoBugs, supports: ({ cols }) => cols < 300 || 'short rows' } }),
    { randomCases: 0 },
  );
  expect(findings.map(({ status }) => status).sort()).toEqual(['error', 'fail']);
});

describe('memory that the op must leave alone', () => {
  const around = (array, index) => new Float32Array(array.buffer, array.byteOffset + 4 * index, 1);
  test.each([
    ['write-past-the-end', ({ y }) => around(y, y.length).fill(0), /past the end of y/],
    ['write-before-the-start', ({ y }) => around(y, -1).fill(0), /before the start of y/],
    ['input-changed', ({ x }) => x.fill(0.5, 0, 1), /changed the input x\[0\]/],
  ])('%s fails although the values are right', async (fault, tamper, reason) => {
    const run = (operands, params) => {
      matvec()(operands, params);
      tamper(operands);
    };
    const { findings } = await check(() => ({ matvec: run }), { cases: [caseOf('matvec:rows=3,cols=5')] });
    expect(findings).toMatchObject([{ fault, reason: expect.stringMatching(reason) }]);
  });
});

test('a failure that needs an earlier case repeats with both', async () => {
  const ops = () => {
    const pipelines = new Map();
    const cached = (operands, params) => {
      const key = `${params.rows} ${params.cols}`;
      if (!pipelines.has(key)) pipelines.set(key, params.eps);
      rmsNorm(operands, { ...params, eps: pipelines.get(key) });
    };
    return { rms_norm: cached };
  };
  const { findings } = await check(ops);
  expect(findings.length).toBeGreaterThan(0);
  for (const finding of findings) {
    const cases = casesIn(finding.repeat);
    expect(cases).toHaveLength(2);
    expect((await check(ops, { cases })).results.map(({ status }) => status)).toEqual(['pass', 'fail']);
    expect((await check(ops, { cases: cases.slice(1) })).results[0].status).toBe('pass');
    expect(finding.diagnosis).toMatch(/eps/);
  }
});

describe.each([
  [{ operands: 'f16' }, { term: (weight, value) => roundTo('f16', weight) * roundTo('f16', value) }],
  [{ operands: 'bf16' }, { term: (weight, value) => roundTo('bf16', weight) * roundTo('bf16', value) }],
  // No declaration excuses an overflow, so this sum keeps f32's range.
  [{ accumulate: 'f16' }, { add: (a, b) => (Math.abs(a + b) < 2 ** 15 ? roundTo('f16', a + b) : a + b) }],
])('a kernel that computes in %o', (precision, arithmetic) => {
  test('passes when it says so', async () => {
    const { findings, withStatus } = await check(() => ({ matvec: matvec(arithmetic) }), {}, { precision });
    expect(findings).toEqual([]);
    expect(withStatus('pass').length).toBeGreaterThan(30);
  });

  test('still fails on a dropped term in a long row', async () => {
    const dropping = matvec({ ...arithmetic, columns: (cols) => (cols > 1000 ? cols - 1 : cols) });
    expect((await check(() => ({ matvec: dropping }), {}, { precision })).withStatus('fail')).not.toEqual([]);
  });
});

describe('a kernel whose rounding changes from call to call', () => {
  const ops = () => {
    let calls = 0;
    return { matvec: (...args) => matvec(calls++ % 2 ? {} : { add: (a, b) => Math.fround(a + b) })(...args) };
  };

  test('passes, with a note', async () => {
    const { findings, notes } = await check(ops);
    expect(findings).toEqual([]);
    expect(notes).toMatchObject([{ kind: 'not deterministic', backend: 'mine', name: 'matvec' }]);
  });

  test('fails when determinism is asked for', async () => {
    const { findings } = await check(ops, { deterministic: true });
    expect(findings).toMatchObject([{ reason: /different bits/, repeat: expect.stringContaining('--deterministic') }]);
  });
});
