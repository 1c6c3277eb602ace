// Scores `Backend.check` on the references in torch/, beside `allclose` on the same outputs. It plans, runs and judges as
// `opdiff run` does, but kernels share each case's reference, a fault stops once it is caught, and nothing is diagnosed.
import { execFileSync } from 'node:child_process';
import { parseArgs } from 'node:util';
import { BlockingClient } from '@opdiff/backends/exec/blocking-client';
import { createExecDevice } from '@opdiff/backends/exec/device';
import { createHostDevice } from '@opdiff/backends/host/device';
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
import { tracedSpec } from '../src/load/traced-specs.ts';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    dtype: { type: 'string', multiple: true, default: ['f32', 'f16', 'bf16'] },
    device: { type: 'string', default: 'cpu' },
    seeds: { type: 'string', default: '1' },
    'first-seed': { type: 'string', default: '0' },
  },
});
const PYTHON = process.env.OPDIFF_TORCH_PYTHON ?? 'python3';
const CLIENT = 'clients/python';
const FOLDER = 'packages/core/benchmarks/torch';
const HONEST = ['eager', 'widened', 'compiled'];
const RULES = ['opdiff', 'allclose', 'ordinary'] as const;
const LIMIT_MS = 600_000;
const TOLERANCE = 1e-2;
/** Later seeds leave out the cases that are there for their size. */
const SEEDS_AT_ALL_SIZES = 5;
const MAX_WORK_LATER = 2 ** 17;
/** These probes are the same at every seed. */
const UNSEEDED = /^(sweep|lone|exact_scores|long_tail|below_masks|far_below)/;

/** The first case that each rule fails a kernel on. `ordinary` is allclose on the default inputs alone. */
interface Score {
  readonly kernel: string;
  readonly isHonest: boolean;
  opdiff?: string;
  allclose?: string;
  ordinary?: string;
  worst: number;
  runs: number;
  unproven: number;
}

function unscored(kernel: string): Score {
  return { kernel, isHonest: HONEST.includes(kernel), worst: 0, runs: 0, unproven: 0 };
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
    const isSettled = score.opdiff && score.allclose && (score.ordinary || !isOrdinary);
    if (!score.isHonest && (isSettled || seed > 0)) continue;
    const run = await kernel.use(LIMIT_MS, (device) => execute(device, drawn, { kernel: score.kernel }));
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

async function scoreOp(op: string, dtype: string): Promise<Score[]> {
  const source = `exec:${PYTHON} ${FOLDER}/backend.py ${op} ${dtype} ${flags.device}`;
  const options = { specs: Promise.resolve([]), pythonPath: CLIENT, deviceOf: createHostDevice };
  const [session, spec] = await Promise.all([
    Session.open({ source, name: op, start: () => createExecDevice(source, options) }),
    tracedSpec(new BlockingClient(source, './dist/client-thread.js', CLIENT), source, op),
  ]);
  const kernels = TestedKernel.allOf(session, spec);
  const scores = new Map(kernels.map((kernel) => [kernel, unscored(kernel.info.name ?? '')]));
  const first = Number(flags['first-seed']);
  for (let seed = first; seed < first + Number(flags.seeds); seed++) {
    const maxWork = seed < SEEDS_AT_ALL_SIZES ? Infinity : MAX_WORK_LATER;
    const plan = await CasePlan.of(kernels[0], { seed, level: 'default', maxWork });
    for (const each of plan.units.flat().filter(({ params }) => seed === 0 || !UNSEEDED.test(String(params.input)))) {
      await scoreCase(scores, each, seed, kernels[0].knownPrecision(each) as Precision);
    }
  }
  await session.close();
  const scored = [...scores.values()].filter(({ runs }) => runs > 0);
  for (const score of scored) console.log(JSON.stringify({ op, dtype, ...score }));
  return scored;
}

function allOps(): string[] {
  const env = { ...process.env, PYTHONPATH: `${CLIENT}:${FOLDER}` };
  return execFileSync(PYTHON, ['-c', 'import references; print(*references.PROBLEMS, end="")'], { env })
    .toString()
    .split(' ');
}

const ops = positionals.length > 0 ? positionals : allOps();
for (const dtype of flags.dtype) {
  const scores: Score[] = [];
  for (const op of ops) scores.push(...(await scoreOp(op, dtype)));
  for (const isHonest of [true, false]) {
    const some = scores.filter((score) => score.isHonest === isHonest);
    const failed = RULES.map((rule) => `${rule} ${some.filter((score) => score[rule]).length}`);
    console.log(`${dtype}, ${some.length} ${isHonest ? 'honest' : 'wrong'} kernels, failed by: ${failed.join(', ')}`);
  }
}
