import { objectionAfter } from '@opdiff/harness/bench/recheck';
import type { BenchCollector, BenchOutcome } from '@opdiff/harness/bench/record';
import { Rotation } from '@opdiff/harness/bench/rotation';
import { timingOf } from '@opdiff/harness/bench/sample';
import { errorOutcome, objection } from '@opdiff/harness/bench/verdict';
import { type Case, repairedCase } from '@opdiff/harness/case';
import type { Device, Variables } from '@opdiff/harness/device';
import type { Node } from '@opdiff/harness/program/graph';
import { Unsupported } from '@opdiff/harness/program/select-kernel';
import type { Session } from '@opdiff/harness/session';
import type { SuiteContext } from '@opdiff/harness/suite';
import { drawCase } from '@opdiff/harness/trial/draw';
import { TestedKernel } from '@opdiff/harness/trial/kernel';
import type { Model } from './model.ts';
import { DeviceModel } from './runtime/device-model.ts';
import type { Sequence } from './runtime/sequence.ts';

/** The prefill's kernels are judged on this many tokens: the reference of a whole piece takes minutes. */
const JUDGED_TOKENS = 4;
const MAX_ROUNDS = 6;
/** No round starts after this long. A first round that takes longer is too slow to need a warm-up. */
const BUDGET_MS = 10_000;
/** A long prompt on a slow backend takes hours, so there is no limit unless one is given. */
const NO_LIMIT_MS = Infinity;

export interface ModelBenchOptions {
  readonly model: Model;
  /** Names the model, its format and the lengths, so that a later run can be compared with this one. */
  readonly label: string;
  readonly prompt: readonly number[];
  readonly generate: number;
  /** How many dispatches or draws a device makes while `work` runs, if it is a GPU. Elsewhere each call is one. */
  countDispatches(device: Device, work: () => Promise<unknown>): Promise<number | undefined>;
}

interface TimedRound {
  readonly prefillMs: number;
  readonly tokenMs: number;
}

type Outcomes = Readonly<Record<'prefill' | 'decode', BenchOutcome>>;

function both(outcome: BenchOutcome): Outcomes {
  return { prefill: outcome, decode: outcome };
}

function caseOf({ spec, params, varying }: Node, variables: Variables): Case {
  const varied = Object.fromEntries(varying.map((name) => [name, variables[name]]));
  const testCase = repairedCase(spec, { ...params, ...varied });
  if (testCase === undefined) throw new Error(`a call of ${spec.name} makes no case, so it cannot be judged`);
  return testCase;
}

/** Gives a case's objection, if it has one. */
type Check = (kernel: TestedKernel, testCase: Case, context: SuiteContext) => Promise<BenchOutcome | undefined>;

const checkResult: Check = (kernel, testCase, context) =>
  objection(kernel, testCase, () => drawCase(testCase, context.seed), context);

/** Runs the case, and then changed inputs in the same buffers, as a model does from one token to the next. */
const checkReplay: Check = async (kernel, testCase, { seed, timeoutMs = NO_LIMIT_MS }) => {
  if ((await kernel.supported([testCase])).length === 0) return undefined;
  const drawn = drawCase(testCase, seed);
  return kernel.use(timeoutMs, async (device) => {
    const rotation = new Rotation(device);
    try {
      await rotation.load(drawn, kernel.info.name, 1);
      await rotation.runOnce();
      return await objectionAfter(kernel, rotation, drawn, seed);
    } finally {
      rotation.dispose();
    }
  });
};

/** Checks each distinct call of the model as an op case, and gives the first that is wrong. */
async function wrongCall(
  context: SuiteContext,
  session: Session,
  loaded: DeviceModel,
  check: Check,
): Promise<BenchOutcome | undefined> {
  const { capacity, chunk } = loaded.room;
  const judged = new Set<string>();
  for (const tokens of new Set([1, Math.min(JUDGED_TOKENS, chunk)])) {
    for (const node of (await loaded.graph(tokens)).nodes) {
      const testCase = caseOf(node, { cache_len: capacity - tokens });
      if (judged.has(testCase.id)) continue;
      judged.add(testCase.id);
      context.progress?.(`${session.info.name}: judging ${testCase.id}`);
      const [info] = session.info.kernels.filter(({ op, name }) => op === node.spec.name && name === node.kernel?.name);
      const kernel = new TestedKernel(session, node.spec, info);
      const found = await check(kernel, testCase, context);
      if (found !== undefined && found.status !== 'skip')
        return { ...found, reason: `${testCase.id}: ${found.reason}` };
    }
  }
  return undefined;
}

/** Both end in a read, so the device has finished. Each token is read back, as it must be to see the end of a text. */
async function runRound(sequence: Sequence, { prompt, generate }: ModelBenchOptions): Promise<TimedRound> {
  sequence.reset();
  await sequence.readChoice();
  const start = performance.now();
  await sequence.prefill(prompt);
  const prefilled = performance.now();
  for (let token = 0; token < generate; token++) await sequence.greedy();
  return { prefillMs: prefilled - start, tokenMs: (performance.now() - prefilled) / generate };
}

async function runRounds(sequence: Sequence, options: ModelBenchOptions): Promise<TimedRound[]> {
  const doneAt = performance.now() + BUDGET_MS;
  const rounds: TimedRound[] = [];
  do {
    rounds.push(await runRound(sequence, options));
  } while (rounds.length < MAX_ROUNDS && performance.now() < doneAt);
  return rounds.length > 1 ? rounds.slice(1) : rounds;
}

function tokenFigures(rounds: readonly TimedRound[], part: keyof TimedRound, tokens: number): BenchOutcome {
  const timing = timingOf(rounds.map((round) => round[part]));
  return { status: 'pass', ...timing, clock: 'wall', tokensPerSecond: (1000 * tokens) / timing.medianMs };
}

async function timeModel(loaded: DeviceModel, options: ModelBenchOptions): Promise<Outcomes> {
  const sequence = await loaded.newSequence();
  try {
    const rounds = await runRounds(sequence, options);
    sequence.reset();
    const callsPerToken = (await loaded.graph(1)).nodes.length;
    const step = (): Promise<number> => sequence.greedy(options.prompt[0]);
    const dispatchesPerToken = (await options.countDispatches(loaded.device, step)) ?? callsPerToken;
    const includesTransfer = loaded.device.info.client && true;
    return {
      prefill: { ...tokenFigures(rounds, 'prefillMs', options.prompt.length), includesTransfer },
      decode: { ...tokenFigures(rounds, 'tokenMs', 1), includesTransfer, callsPerToken, dispatchesPerToken },
    };
  } finally {
    sequence.dispose();
  }
}

async function outcomesOn(context: SuiteContext, session: Session, options: ModelBenchOptions): Promise<Outcomes> {
  const { model, prompt, generate } = options;
  const limitMs = context.timeoutMs ?? NO_LIMIT_MS;
  context.progress?.(`${session.info.name}: loading ${model.name}`);
  const capacity = prompt.length + generate;
  const loaded = await session.use(limitMs, (device) => DeviceModel.load(device, model, { capacity }));
  try {
    const wrong = await wrongCall(context, session, loaded, checkResult);
    if (wrong !== undefined) return both(wrong);
    context.progress?.(`${session.info.name}: timing ${model.name}`);
    const outcomes = await session.use(limitMs, () => timeModel(loaded, options));
    const replayed = await wrongCall(context, session, loaded, checkReplay);
    return replayed === undefined ? outcomes : both(replayed);
  } finally {
    loaded.dispose();
  }
}

/** Prefill and greedy decode of one model, on one backend after another. */
export async function benchModel(
  context: SuiteContext,
  options: ModelBenchOptions,
  { results }: BenchCollector,
): Promise<void> {
  for (const session of context.sessions) {
    if (context.signal?.aborted) return;
    const outcomes = await outcomesOn(context, session, options).catch((error) =>
      both(error instanceof Unsupported ? { status: 'skip', reason: error.message } : errorOutcome(error)),
    );
    if (context.signal?.aborted) return;
    for (const [name, outcome] of Object.entries(outcomes)) {
      results.push({ suite: 'model', name, case: options.label, backend: session.info.name, ...outcome });
    }
  }
}
