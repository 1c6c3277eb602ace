// Times the harness beside its peers, in one run. Use an idle machine.
// Usage: npm run benchmark [-- part...]. PYTHON names an interpreter with numpy, torch and transformers.
import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { ChildChannel } from '@opdiff/backends/remote/child-channel';
import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import { opSuite } from '@opdiff/core/suites/ops';
import { runSuites } from '@opdiff/core/suites/run';
import { median } from '@opdiff/harness/bench/sample';
import { messageOf } from '@opdiff/harness/errors';

const PYTHON = process.env.PYTHON ?? 'python3';
const CLI = 'dist/cli.js';
const USERS_BACKEND = ['--backend', 'examples/host/kernels.ts'];
const CORE_OPS = [
  'matvec',
  'matmul',
  'rope',
  'attention',
  'sparse_attention',
  'rms_norm',
  'softmax',
  'silu_mul',
  'argmax',
  'short_conv',
  'kv_cache_append_head_major',
  'kv_cache_append_token_major',
];
const MATMUL = 'matmul:tokens=512,rows=4096,cols=4096';
const ATTENTION =
  'attention:tokens=512,heads=16,kv_heads=8,head_dim=128,cache_len=0,capacity=512,act_type=bf16,cache_type=bf16';
const CASE_ROUNDS = 3;
const START_UP_ROUNDS = 11;
const FEW_CASES = 500;
const PRINT_USAGE =
  'data:text/javascript,process.on("exit",()=>console.error(JSON.stringify(process.resourceUsage())))';
/** Reading a certificate bundle slows every start of Node, and so would flatter the ratios. */
const ENVIRONMENT = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };

interface Row {
  readonly what: string;
  readonly ours: number;
  readonly peer: number;
  readonly unit: string;
}

function besideThis(file: string): string {
  return fileURLToPath(new URL(file, import.meta.url));
}

function run(program: string, ...args: string[]): { seconds: number; stdout: string; stderr: string } {
  const start = performance.now();
  const { status, error, stdout, stderr } = spawnSync(program, args, { encoding: 'utf8', env: ENVIRONMENT });
  if (status !== 0)
    throw error ?? new Error(`${program} ${args[0]} failed: ${(stderr || stdout).trim().split('\n').at(-1)}`);
  return { seconds: (performance.now() - start) / 1000, stdout, stderr };
}

function node(...args: string[]): ReturnType<typeof run> {
  return run(process.execPath, ...args);
}

/** A script prints its seconds first. So does a peer, which may have several figures. */
function ourSeconds(script: string, ...args: string[]): number {
  return Number.parseFloat(node(besideThis(script), ...args).stdout);
}

function peerSeconds(script: string, ...args: string[]): number[] {
  try {
    return run(PYTHON, `packages/core/benchmarks/peers/${script}`, ...args)
      .stdout.split(' ')
      .map(Number);
  } catch (error) {
    throw new Error(`${messageOf(error)}. Set PYTHON to an interpreter with numpy, torch and transformers`);
  }
}

/** A shared machine's speed drifts, so the sides take turns, and each gives its median. */
function inTurns(rounds: number, sides: readonly (() => number)[]): number[] {
  const samples = Array.from({ length: rounds }, () => sides.map((side) => side()));
  return sides.map((_, side) => median(samples.map((round) => round[side])));
}

function oneCase(what: string, ourArgs: readonly string[], peer: () => number): Row {
  const seconds = inTurns(CASE_ROUNDS, [() => ourSeconds('one-case.js', ...ourArgs), peer]);
  return { what, ours: seconds[0], peer: seconds[1], unit: 'CPU-s' };
}

function pytorch(...args: string[]): { op: number; test: number } {
  const [op, test] = peerSeconds('pytorch_case.py', ...args);
  return { op, test };
}

function attention(): Row[] {
  const declared = ['f32', 'bf16'];
  const [peer, ...ours] = inTurns(CASE_ROUNDS, [
    () => pytorch('attention').op,
    ...declared.map((operands) => (): number => ourSeconds('one-case.js', ATTENTION, JSON.stringify({ operands }))),
  ]);
  return declared.map((operands, index) => {
    const what = `a prefill attention case for ${operands} operands, over PyTorch's op`;
    return { what, ours: ours[index], peer, unit: 'CPU-s' };
  });
}

function matmul(): Row[] {
  return [oneCase("a 512 × 4,096² matmul case, over PyTorch's op", [MATMUL], () => pytorch('512', 'f32').op)];
}

function matvec(): Row[] {
  return ['f32', 'q4_k'].map((type) =>
    oneCase(
      `a 4,096² matvec case in ${type}, over a PyTorch test`,
      [`matvec:rows=4096,cols=4096,w_type=${type}`],
      () => pytorch('1', type).test,
    ),
  );
}

function prefill(): Row[] {
  const what = "the reference's Qwen3-0.6B prefill, over transformers";
  const [peer] = peerSeconds('transformers_prefill.py');
  return [{ what, ours: ourSeconds('reference-prefill.js'), peer, unit: 'CPU-s' }];
}

function startUp(): Row[] {
  const [ours, peer] = inTurns(START_UP_ROUNDS, [
    () => node(CLI, 'run', ...USERS_BACKEND, '--case', 'matvec:rows=3,cols=65').seconds,
    () => node('-e', '0').seconds,
  ]);
  return [{ what: "one case on a user's host backend, over `node -e 0`", ours, peer, unit: 's' }];
}

async function waiting(): Promise<Row[]> {
  const device = await RemoteDevice.connect(new ChildChannel(process.execPath, [besideThis('watched-worker.js')]));
  const suite = opSuite({ ops: CORE_OPS });
  const rows: Row[] = [];
  await runSuites({ backends: [{ source: 'webgpu', name: 'webgpu', start: async () => device }] }, async (context) => {
    const start = performance.now();
    await suite(context);
    const all = (performance.now() - start) / 1000;
    const idle = all - Number(await device.task('busyMs')) / 1000;
    const what = `the device's idle time, over a run of the core ops on ${device.info.adapter}`;
    rows.push({ what, ours: idle, peer: all, unit: 's' });
  });
  return rows;
}

function growth(): Row[] {
  const measure = (cases: number): { seconds: number; mebibytes: number; passed: number } => {
    const { stdout, stderr } = node(
      '--import',
      PRINT_USAGE,
      CLI,
      'run',
      'matvec',
      ...USERS_BACKEND,
      '--cases',
      String(cases),
    );
    const passed = Number(/([\d,]+) passed/.exec(stdout)?.[1].replaceAll(',', ''));
    const usage: NodeJS.ResourceUsage = JSON.parse(stderr.slice(stderr.lastIndexOf('{')));
    return { seconds: (usage.userCPUTime + usage.systemCPUTime) / 1e6, mebibytes: usage.maxRSS / 1024, passed };
  };
  const few = measure(FEW_CASES);
  const many = measure(FEW_CASES + 9 * few.passed);
  const counts = `${many.passed} cases, over ${few.passed}`;
  return [
    { what: `the harness's time for ${counts}`, ours: many.seconds, peer: few.seconds, unit: 'CPU-s' },
    { what: `peak memory for ${counts}`, ours: many.mebibytes, peer: few.mebibytes, unit: 'MiB' },
  ];
}

function jobs(): Row[] {
  const seconds = (...flags: string[]): number => node(CLI, 'run', '--backend', 'cpu', ...flags).seconds;
  const what = `every op on cpu with \`--jobs\` on ${availableParallelism()} cores, over one job`;
  return [{ what, ours: seconds('--jobs'), peer: seconds(), unit: 's' }];
}

const PARTS: Readonly<Record<string, () => Row[] | Promise<Row[]>>> = {
  attention,
  matmul,
  matvec,
  prefill,
  'start-up': startUp,
  waiting,
  growth,
  jobs,
};

function formatRow({ what, ours, peer, unit }: Row): string {
  const amount = (value: number): string => `${Number(value.toPrecision(3))} ${unit}`;
  return `| ${what} | ${amount(ours)} | ${amount(peer)} | ${(ours / peer).toFixed(2)} |`;
}

const asked = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = asked.find((name) => !Object.hasOwn(PARTS, name));
if (unknown !== undefined) {
  console.error(`there is no part "${unknown}": the parts are ${Object.keys(PARTS).join(', ')}`);
  process.exit(2);
}
console.log(`${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.versions.node}\n`);
console.log('| what | opdiff | peer | ratio |\n|---|---|---|---|');
for (const name of asked) {
  try {
    for (const row of await PARTS[name]()) console.log(formatRow(row));
  } catch (error) {
    console.error(`${name} was not measured: ${messageOf(error)}`);
    process.exitCode = 1;
  }
}
