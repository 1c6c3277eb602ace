// Times the harness's own work on one case, on one thread: inputs, reference, bounds and comparison. No kernel runs.
// Its arguments are the case's id, and the declared precision as JSON.
import { median } from '@opdiff/harness/bench/sample';
import { parseCase } from '@opdiff/harness/case-id';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { tensorOfValues } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { judge } from '@opdiff/harness/trial/judge';
import { ALL_OPS } from '@opdiff/ops/index';

const SEEDS = [0, 1, 2];
const testCase = parseCase(process.argv[2], ALL_OPS);
const declared = JSON.parse(process.argv[3] ?? '{}');

function cpuSeconds(seed: number): number {
  const started = process.cpuUsage();
  const drawn = drawCase(testCase, seed);
  const expected = drawn.expected(drawn.arithmetic({ ...FULL_PRECISION, ...declared }, false));
  const { dtype, shape } = drawn.operand('y');
  const { wrong } = judge({ y: tensorOfValues(dtype, shape, expected.y.value) }, expected);
  if (wrong > 0) throw new Error('the rounded reference fails its own bound');
  const { user, system } = process.cpuUsage(started);
  return (user + system) / 1e6;
}

console.log(`${median(SEEDS.map(cpuSeconds)).toFixed(4)} CPU-seconds`);
