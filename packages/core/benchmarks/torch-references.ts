// Scores `Backend.check` on the references in torch/, beside `allclose` on the same outputs. It plans, runs and judges as
// `opdiff run` does, but kernels share each case's reference, a fault stops once it is caught, and nothing is diagnosed.
import { execFileSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import type { Case } from '@opdiff/harness/case';
import type { Tensors } from '@opdiff/harness/fault';
import { CasePlan } from '@opdiff/harness/plan/plan';
import type { Precision } from '@opdiff/harness/precision';
import { Session } from '@opdiff/harness/session';
import { valuesOf } from '@opdiff/harness/tensor';
import { drawCase } from '@opdiff/harness/trial/draw';
import { execute } from '@opdiff/harness/trial/execute';
import { TestedKernel } from '@opdiff/harness/trial/kernel';
import { verdictOn } from '@opdiff/harness/trial/trial';
import { resolveBackends } from '../src/launch/backends.ts';
import { specsAt } from '../src/load/op-modules.ts';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    dtype: { type: 'string', multiple: true, default: ['f32', 'f16', 'bf16'] },
    device: { type: 'string', default: 'cpu' },
    seeds: { type: 'string', default: '1' },
    'first-seed': { type: 'string', default: '0' },
    honest: { type: 'string', default: 'eager,widened,compiled' },
    'no-faults': { type: 'boolean', default: false },
  },
});
const PYTHON = process.env.OPDIFF_TORCH_PYTHON ?? 'python3';
const FOLDER = 'packages/core/benchmarks/torch';
const HONEST = ['eager', 'widened', 'compiled'];
const LIMIT_MS = 600_000;
const TOLERANCE = 1e-2;
/** Later seeds leave out the cases that are there for their size. */
const SEEDS_AT_ALL_SIZES = 5;
const MAX_WORK_LATER = 2 ** 17;
/** These probes are the same at every seed. */
const UNSEEDED = /^(sweep|lone|exact_scores|long_tail|below_masks|far_below)/;

/** The first case that each rule fails a kernel on. `ordinary` is allclose on the default inputs alone. */
interface Score {
  opdiff?: string;
  allclose?: string;
  ordinary?: string;
  worst: number;
  runs: number;
  unproven: number;
}

/** As torch.allclose with `equal_nan`, against the eager function in the same type. */
function allclose(got: Tensors, eager: Tensors): boolean {
  return Object.keys(eager).every((name) => {
    const wanted = valuesOf(eager[name]);
    const isClose = (value: number, i: number): boolean =>
      Object.is(value, wanted[i]) ||
      Math.abs(value - wanted[i]) <= TOLERANCE * (1 + Math.min(Math.abs(wanted[i]), 1e38));
    return valuesOf(got[name]).every(isClose);
  });
}

async function scoreCase(
  scores: Map<TestedKernel, Score>,
  testCase: Case,
  seed: number,
  precision: Precision,
): Promise<void> {
  const drawn = drawCase(testCase, seed);
  const [at, isOrdinary] = [`${testCase.id} at seed ${seed}`, testCase.params.input === 'unit'];
  let eager: Tensors | undefined;
  for (const [kernel, score] of scores) {
    const { name = '' } = kernel.info;
    const isSettled = score.opdiff && score.allclose && (score.ordinary || !isOrdinary);
    if (!HONEST.includes(name) && (isSettled || seed > 0)) continue;
    const run = await kernel.use(LIMIT_MS, (device) => execute(device, drawn, { kernel: name }));
    const { status, reason, judgement } = verdictOn(kernel, drawn, [run], kernel.arithmetic(drawn, precision), {});
    eager ??= run.outputs;
    score.runs++;
    score.unproven += Number(status === 'skip');
    score.worst = Math.max(score.worst, judgement?.ratio ?? 0);
    if (status === 'fail') score.opdiff ??= `${at}: ${reason}`;
    if (allclose(run.outputs, eager)) continue;
    score.allclose ??= at;
    if (isOrdinary) score.ordinary ??= at;
  }
}

async function scoreOp(op: string, dtype: string): Promise<void> {
  const source = `exec:${PYTHON} ${FOLDER}/backend.py ${op} ${dtype} ${flags.device}`;
  const [backend] = resolveBackends([source], { startupMs: LIMIT_MS });
  const [session, [spec]] = await Promise.all([Session.open(backend), specsAt(source)]);
  const kernels = TestedKernel.allOf(session, spec).filter(({ info: { name = '' } }) =>
    HONEST.includes(name) ? name === 'eager' || flags.honest.includes(name) : !flags['no-faults'],
  );
  const scores = new Map<TestedKernel, Score>(kernels.map((kernel) => [kernel, { worst: 0, runs: 0, unproven: 0 }]));
  const first = Number(flags['first-seed']);
  for (let seed = first; seed < first + Number(flags.seeds); seed++) {
    const maxWork = seed < SEEDS_AT_ALL_SIZES ? Infinity : MAX_WORK_LATER;
    const plan = await CasePlan.of(kernels[0], { seed, level: 'default', maxWork });
    for (const each of plan.units.flat().filter(({ params }) => seed === 0 || !UNSEEDED.test(String(params.input)))) {
      await scoreCase(scores, each, seed, kernels[0].knownPrecision(each) as Precision);
    }
  }
  await session.close();
  for (const [{ info }, score] of scores) {
    console.log(JSON.stringify({ op, dtype, kernel: info.name, isHonest: HONEST.includes(info.name ?? ''), ...score }));
  }
}

function allOps(): string[] {
  const env = { ...process.env, PYTHONPATH: `clients/python:${FOLDER}` };
  return execFileSync(PYTHON, ['-c', 'import references; print(*references.PROBLEMS, end="")'], { env })
    .toString()
    .split(' ');
}

for (const op of positionals.length > 0 ? positionals : allOps()) {
  for (const dtype of flags.dtype) await scoreOp(op, dtype);
}
