// Mutates the source of the cpu kernels, and runs the quick level on each mutant until a case fails.
// Usage: npm run mutate [-- part of a file name ...]
import { readdirSync, readFileSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { createHostDevice } from '@opdiff/backends/host/device';
import type { HostModule } from '@opdiff/backends/host/kernel';
import { workOf } from '@opdiff/harness/case';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { CasePlan } from '@opdiff/harness/plan/plan';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { Session } from '@opdiff/harness/session';
import { type DrawnCase, drawCase } from '@opdiff/harness/trial/draw';
import { execute } from '@opdiff/harness/trial/execute';
import { judge } from '@opdiff/harness/trial/judge';
import { TestedKernel } from '@opdiff/harness/trial/kernel';
import { ALL_OPS } from '@opdiff/ops/index';
import equivalents from './equivalents.json' with { type: 'json' };
import { CPU_FOLDER, filesUsedBy, KernelLoader } from './kernel-loader.ts';
import { applyMutation, mutationsOf } from './mutations.ts';

/** Far more than any right kernel takes: decoding tables are built once, and a few kernels are quadratic. */
const stepLimit = (drawn: DrawnCase): number => 2e6 + 300 * workOf(drawn);
/** Every op reads through the format code. Trying its mutants on these alone is quicker, and can only kill fewer. */
const FORMAT_OPS = ['expert_matmul', 'embedding', 'cast', 'quantize', 'softmax', 'kv_cache_append_head_major'];
const EQUIVALENTS: readonly {
  readonly why: string;
  readonly mutants: Readonly<Record<string, string[] | undefined>>;
}[] = equivalents;

const loader = new KernelLoader();
const SOURCES = readdirSync(CPU_FOLDER, { recursive: true, encoding: 'utf8' }).filter(
  (name) => name.endsWith('.ts') && !name.endsWith('.test.ts'),
);
const original = loader.load();
const specs = ALL_OPS.filter(({ name }) => name in original.ops);
const plans = new Map<OpSpec, DrawnCase[]>();

function kernelFile({ name }: OpSpec): string {
  const file = SOURCES.filter((source) => source.startsWith('kernels'))
    .map((source) => resolve(CPU_FOLDER, source))
    .find((path) => readFileSync(path, 'utf8').includes(`export const ${name} =`));
  if (file === undefined) throw new Error(`no file of kernels has "export const ${name} ="`);
  return file;
}

async function quickCases(spec: OpSpec): Promise<DrawnCase[]> {
  if (!plans.has(spec)) {
    const session = await Session.open({ source: 'cpu', name: 'cpu', start: () => createHostDevice(original) });
    const plan = await CasePlan.of(TestedKernel.allOf(session, spec)[0], { seed: 0, level: 'quick' });
    const cases = plan.units.flat().map((testCase) => drawCase(testCase, 0));
    const failure = await firstFailure(original, cases);
    if (failure !== undefined) throw new Error(`${failure.id} fails with no mutation`);
    plans.set(spec, cases);
  }
  return plans.get(spec) as DrawnCase[];
}

/** The first case that fails, throws or never ends. */
async function firstFailure(module: HostModule, cases: readonly DrawnCase[]): Promise<DrawnCase | undefined> {
  const device = await createHostDevice(module);
  for (const drawn of cases) {
    loader.steps = stepLimit(drawn);
    const execution = await execute(device, drawn).catch(() => undefined);
    if (execution === undefined || execution.damage.length > 0) return drawn;
    const expected = drawn.expectedFor(execution.outputs, drawn.arithmetic(FULL_PRECISION, false));
    if (judge(execution.outputs, expected).wrong > 0) return drawn;
  }
  return undefined;
}

function loadMutant(file: string, text: string): HostModule | undefined {
  loader.steps = 1e7;
  try {
    return loader.load({ file, text });
  } catch {
    return undefined;
  }
}

/** The labels of the file's mutants, and of those that pass every case of every op that uses the file. */
async function mutateFile(file: string): Promise<{ mutants: number; survivors: string[] }> {
  const text = readFileSync(file, 'utf8');
  const users = specs
    .filter((spec) => filesUsedBy(kernelFile(spec)).has(file))
    .filter(({ name }) => !file.includes('formats') || FORMAT_OPS.includes(name));
  let cases: DrawnCase[] = [];
  for (const spec of users) cases.push(...(await quickCases(spec)));
  cases.sort((a, b) => workOf(a) - workOf(b));
  const mutations = mutationsOf(text);
  const survivors: string[] = [];
  for (const mutation of mutations) {
    const mutant = loadMutant(file, applyMutation(text, mutation));
    const failure = mutant && (await firstFailure(mutant, cases));
    if (mutant !== undefined && failure === undefined) survivors.push(mutation.label);
    // Neighbouring mutants often fall to the same case.
    if (failure !== undefined) cases = [failure, ...cases.filter((other) => other !== failure)];
  }
  return { mutants: mutations.length, survivors };
}

const gone = EQUIVALENTS.flatMap(({ mutants }) => Object.keys(mutants)).find((name) => !SOURCES.includes(name));
if (gone !== undefined) throw new Error(`equivalents.json lists ${gone}, which is no source of the cpu backend`);
const wanted = process.argv.slice(2);
const names = SOURCES.filter((name) => wanted.length === 0 || wanted.some((part) => name.includes(part)));
const total = { mutants: 0, equivalent: 0, unexplained: 0, stale: 0 };
for (const file of names.map((name) => resolve(CPU_FOLDER, name))) {
  const name = relative(CPU_FOLDER, file);
  const { mutants, survivors } = await mutateFile(file);
  const listed = EQUIVALENTS.flatMap((reason) => reason.mutants[name] ?? []);
  const unexplained = survivors.filter((label) => !listed.includes(label));
  const stale = listed.filter((label) => !survivors.includes(label));
  total.mutants += mutants;
  total.equivalent += survivors.length - unexplained.length;
  total.unexplained += unexplained.length;
  total.stale += stale.length;
  console.log(`${name}: ${mutants - survivors.length} of ${mutants} killed`);
  for (const label of unexplained) console.log(`  SURVIVED  ${label}`);
  for (const label of stale) console.log(`  STALE     ${label}`);
}
const killed = total.mutants - total.equivalent - total.unexplained;
console.log(
  `${total.mutants} mutants: ${killed} killed, ${total.equivalent} equivalent, ${total.unexplained} unexplained`,
);
if (total.stale > 0) console.log(`${total.stale} stale: remove them from equivalents.json, as they match no survivor`);
process.exitCode = total.unexplained + total.stale === 0 ? 0 : 1;
