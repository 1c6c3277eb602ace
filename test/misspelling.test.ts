import { expect, test } from 'vitest';
import { runCli, runForReport, tempFolder } from './support/cli.ts';

const GATEE = 'it reads the operand "gatee", which silu_mul does not have (did you mean "gate"?)';
const CONT = 'it reads the param "cont", which silu_mul does not have (did you mean "count"?)';
const LOOP = 'for (let i = 0; i < n; i++) y[i] = (gate[i] / (1 + Math.exp(-gate[i]))) * up[i];';

async function diagnosesOf(kind: string, kernel: string, id = 'silu_mul:count=1') {
  const cwd = tempFolder({ 'mine.js': `export default { kind: '${kind}', ops: { ${kernel} } };` });
  const flags = ['--backend', './mine.js', '--case', id, '--startup-timeout', '300000', '--timeout', '300000'];
  const { report } = await runForReport(['run', ...flags], { cwd });
  return report.findings.map(({ diagnosis }) => diagnosis);
}

test.each([
  ['host', `silu_mul({ gatee: gate, up, y }, { count: n }) { ${LOOP} }`, GATEE],
  ['host', `silu_mul({ gate, up, y }, { cont: n }) { ${LOOP} }`, CONT],
  ['host', `silu_mul({ gate, up, y, count: n }) { ${LOOP} }`, 'it is among the params'],
  ['webgpu', 'silu_mul({ gatee }, { cont }) { gatee.buffer; }', `${GATEE}; ${CONT}`],
  ['webgl', 'silu_mul: ({ gatee }, { cont }) => ({ y: gatee })', `${GATEE}; ${CONT}`],
])('a misspelt name in a %s kernel is named: %s', async (kind, kernel, diagnosis) => {
  expect(await diagnosesOf(kind, kernel)).toEqual([expect.stringContaining(diagnosis)]);
});

test('an optional operand that the case leaves out is no misspelling', async () => {
  const diagnoses = await diagnosesOf('host', 'rms_norm({ weight }) { weight[0]; }', 'rms_norm:has_weight=false');
  expect(diagnoses).toEqual(['this case leaves out the optional weight, so the kernel gets undefined']);
});

test('a cause that reproduces the failure comes before a name that has a default', async () => {
  const kernel = `silu_mul({ gate, up, y }, { count: n, gain = 1.5 }) { ${LOOP} y.set(y.map((each) => each * gain)); }`;
  expect(await diagnosesOf('host', kernel, 'silu_mul:count=9')).toEqual([
    expect.stringMatching(/^y is off by a constant factor of 1.5; it reads the param "gain"/),
  ]);
});

test('a right kernel may look for any name, and its missing ops take one line', async () => {
  const kernel = `silu_mul({ gate, up, y, bias }, { size, count: n = size }) { ${LOOP} }`;
  const cwd = tempFolder({ 'mine.js': `export default { ops: { ${kernel} } };` });
  const { status, stdout } = await runCli(['run', '--backend', './mine.js'], { cwd });
  expect(status).toBe(0);
  expect(stdout.split('\n').filter((line) => /matvec|not implemented/.test(line))).toEqual([
    expect.stringMatching(/^SKIP +\d+ on mine: not implemented \(matvec, /),
  ]);
});
