// Times the harness's own work on a 4,096 × 4,096 matvec: inputs, reference, bounds and comparison. No kernel runs.
// Its argument is the weights' type.
import { median } from '@opdiff/harness/bench/sample';
import { parseCase } from '@opdiff/harness/case-id';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { tensorOfValues } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { judge } from '@opdiff/harness/trial/judge';
import { ALL_OPS } from '@opdiff/ops/index';

const SIDE = 4096;
const SEEDS = [0, 1, 2, 3, 4];
const testCase = parseCase(`matvec:rows=${SIDE},cols=${SIDE},w_type=${process.argv[2]}`, ALL_OPS);

function secondsSince(started: NodeJS.CpuUsage): number {
  const { user, system } = process.cpuUsage(started);
  return (user + system) / 1e6;
}

function cpuSeconds(seed: number): { drawing: number; all: number } {
  const started = process.cpuUsage();
  const drawn = drawCase(testCase, seed);
  const drawing = secondsSince(started);
  const expected = drawn.expected(drawn.arithmetic(FULL_PRECISION, false));
  const { wrong } = judge({ y: tensorOfValues('f32', [SIDE], expected.y.value) }, expected);
  if (wrong > 0) throw new Error('the rounded reference fails its own bound');
  return { drawing, all: secondsSince(started) };
}

const runs = SEEDS.map(cpuSeconds);
const typical = (part: 'drawing' | 'all'): string => median(runs.map((run) => run[part])).toFixed(4);
console.log(`${typical('all')} CPU-seconds\n  drawing: ${typical('drawing')}`);
