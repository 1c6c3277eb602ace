import { bytesOfCase, type Case, workOf } from '../case.ts';
import { type Device, type DeviceInfo, isGpu } from '../device.ts';
import { once } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { CallPlan } from '../run/call-plan.ts';
import type { Session } from '../session.ts';
import type { SuiteContext } from '../suite.ts';
import { type DrawnCase, drawCase } from '../trial/draw.ts';
import { TestedKernel } from '../trial/kernel.ts';
import { objectionAfter } from './recheck.ts';
import type { BenchCollector, BenchOutcome, Clock, Figures, Timing } from './record.ts';
import { Rotation } from './rotation.ts';
import { runsToFillSample, timingOf } from './sample.ts';
import { errorOutcome, objection } from './verdict.ts';
import { benchCases, bytesMoved } from './workload.ts';

const MIB = 2 ** 20;
/** A GPU may run at a third of its speed for a while after it was idle, and its last cache holds up to 128 MiB. */
const ON_GPU = { workingSetBytes: 256 * MIB, warmUp: { leastMs: 500, maxMs: 4000 } };
const ON_PROCESSOR = { workingSetBytes: 64 * MIB, warmUp: { leastMs: 60, maxMs: 60 } };
const MAX_COPIES = 256;
/** Where calls touch only a part of their operands, the copies take at most this many working sets. */
const MAX_SETS_ALLOCATED = 2;
const COPY_SAMPLES = 3;
const BASE_LIMIT_MS = 120_000;
/** Ten calls, far slower than an interpreter. */
const SLOWEST_WORK_PER_MS = 50;

export interface OpBenchOptions {
  readonly specs: readonly OpSpec[];
  /** In place of the workloads' shapes. */
  readonly cases?: readonly Case[];
  /** The same, from a model. */
  readonly calls?: CallPlan;
  /** Default: 256 MiB on a GPU, and 64 MiB on the processor. */
  readonly workingSetBytes?: number;
}

function settingsFor(info: DeviceInfo): typeof ON_GPU {
  return isGpu(info) && !info.software ? ON_GPU : ON_PROCESSOR;
}

/** Whose clock it was. A block that runs as op calls is timed by the wall clock even if its client has a timer. */
function clockFigures({ client }: DeviceInfo, clock: Clock): Figures {
  if (client === undefined) return { clock };
  const { timer } = client;
  return timer !== undefined && clock === 'device' ? { clock, timer } : { clock: 'wall', includesTransfer: true };
}

/** In 10⁹ a second. */
function rate(count: number, milliseconds: number): number {
  return count / milliseconds / 1e6;
}

async function copyRate(device: Device): Promise<number | undefined> {
  // A copy in this machine's memory says nothing of a client's GPU.
  if (device.info.client !== undefined && device.info.gpu) return undefined;
  const bytes = settingsFor(device.info).workingSetBytes;
  const first = await device.timeCopy?.(bytes, 1);
  if (first === undefined) return undefined;
  const runs = 2 * runsToFillSample(first);
  const samples: number[] = [];
  while (samples.length < COPY_SAMPLES) samples.push(Number(await device.timeCopy?.(bytes, runs)) / runs);
  return rate(2 * bytes, timingOf(samples).minMs);
}

/** Times one case on one kernel after another: nothing else runs while a clock does. */
class OpBench {
  private readonly context: SuiteContext;
  private readonly options: OpBenchOptions;
  private readonly collector: BenchCollector;
  private readonly probed = new Set<Session>();

  constructor(context: SuiteContext, options: OpBenchOptions, collector: BenchCollector) {
    this.context = context;
    this.options = options;
    this.collector = collector;
  }

  async run(): Promise<void> {
    const { specs, cases, calls } = this.options;
    if (calls !== undefined) await this.runModel(calls);
    else if (cases === undefined) for (const spec of specs) await this.runShapes(spec);
    else for (const testCase of cases) await this.runCase(testCase, this.kernelsOf(testCase.spec));
  }

  private kernelsOf(spec: OpSpec): TestedKernel[] {
    return this.context.sessions.flatMap((session) => {
      const kernels = TestedKernel.allOf(session, spec);
      const skip = { status: 'skip', reason: TestedKernel.whyNone(session, spec) } as const;
      const subject = { suite: 'op', name: spec.name, case: spec.name, backend: session.info.name } as const;
      if (kernels.length === 0) this.collector.results.push({ ...subject, ...skip });
      return kernels;
    });
  }

  private async runShapes(spec: OpSpec): Promise<void> {
    const kernels = this.kernelsOf(spec);
    const wanted = kernels.map((kernel) => benchCases(kernel, this.context.level));
    await this.runEach(kernels, wanted);
  }

  private async runModel(calls: CallPlan): Promise<void> {
    for (const spec of this.options.specs) await this.runCalls(spec, calls);
    for (const session of this.context.sessions) {
      if (this.context.signal?.aborted) return;
      for (const { name = 'every op', text: reason } of await calls.idleNotes(session)) {
        const subject = { suite: 'op', name, case: name, backend: session.info.name } as const;
        this.collector.results.push({ ...subject, status: 'skip', reason });
      }
    }
  }

  private async runCalls(spec: OpSpec, calls: CallPlan): Promise<void> {
    const { sessions, signal } = this.context;
    if (signal?.aborted) return;
    const kernels = sessions.flatMap((session) => TestedKernel.allOf(session, spec));
    await this.runEach(kernels, await Promise.all(kernels.map((kernel) => calls.shapesOf(kernel))));
    for (const session of sessions) {
      for (const { testCase, kernel, reason } of await calls.gapsOf(session, spec)) {
        const subject = { suite: 'op', name: spec.name, case: testCase.id, backend: session.info.name } as const;
        this.collector.results.push({ ...subject, kernel, status: 'skip', reason });
      }
    }
  }

  /** `wanted` has the cases of each kernel. */
  private async runEach(kernels: readonly TestedKernel[], wanted: readonly Case[][]): Promise<void> {
    for (const [id, testCase] of new Map(wanted.flat().map((each) => [each.id, each]))) {
      const takers = kernels.filter((_, index) => wanted[index].some((each) => each.id === id));
      await this.runCase(testCase, takers);
    }
  }

  private async runCase(testCase: Case, kernels: readonly TestedKernel[]): Promise<void> {
    const { seed, signal, progress } = this.context;
    const draw = once(() => drawCase(testCase, seed));
    for (const kernel of kernels) {
      if (signal?.aborted) return;
      progress?.(`${kernel.backend}: ${testCase.id}`);
      const outcome = await this.outcomeOf(kernel, testCase, draw).catch(errorOutcome);
      // An interrupt ends the device in mid-case, which is no fault of the kernel's.
      if (signal?.aborted) return;
      const subject = { suite: 'op', name: testCase.spec.name, case: testCase.id } as const;
      this.collector.results.push({ ...subject, backend: kernel.backend, kernel: kernel.info.name, ...outcome });
    }
  }

  private async outcomeOf(kernel: TestedKernel, testCase: Case, draw: () => DrawnCase): Promise<BenchOutcome> {
    const { timeoutMs } = this.context;
    const refused = await objection(kernel, testCase, draw, { timeoutMs });
    if (refused !== undefined) return refused;
    await this.probeCopy(kernel.session);
    const limitMs = Math.max(timeoutMs ?? 0, BASE_LIMIT_MS + Math.round(workOf(testCase) / SLOWEST_WORK_PER_MS));
    return kernel.use(limitMs, (device) => this.time(device, kernel, draw()));
  }

  private async probeCopy(session: Session): Promise<void> {
    if (this.probed.has(session)) return;
    this.probed.add(session);
    const measured = await session.use(BASE_LIMIT_MS, copyRate);
    if (measured !== undefined) this.collector.copyRates.set(session.info.name, measured);
  }

  /** A client repeats a call on the one copy that it is sent. */
  private copiesOf(drawn: DrawnCase, info: DeviceInfo): number {
    if (info.client !== undefined) return 1;
    const { workingSetBytes: wanted = settingsFor(info).workingSetBytes } = this.options;
    const affordable = (MAX_SETS_ALLOCATED * wanted) / bytesOfCase(drawn);
    return Math.ceil(Math.min(wanted / bytesMoved(drawn), affordable, MAX_COPIES));
  }

  private async time(device: Device, kernel: TestedKernel, drawn: DrawnCase): Promise<BenchOutcome> {
    const { info } = device;
    const copies = this.copiesOf(drawn, info);
    const rotation = new Rotation(device);
    try {
      await rotation.load(drawn, kernel.info.name, copies);
      const timing = await rotation.measure(settingsFor(info).warmUp);
      const figures = {
        ...timing,
        ...clockFigures(info, rotation.clock),
        ...this.rates(kernel, drawn, timing, copies),
      };
      return (await objectionAfter(kernel, rotation, drawn, this.context.seed)) ?? { status: 'pass', ...figures };
    } finally {
      rotation.dispose();
    }
  }

  private rates({ backend }: TestedKernel, testCase: Case, { medianMs }: Timing, copies: number): Figures {
    const bytes = bytesMoved(testCase);
    const flops = testCase.spec.workload?.flops?.(testCase.params);
    const gbPerSecond = rate(bytes, medianMs);
    const copy = this.collector.copyRates.get(backend);
    return {
      bytes,
      flops,
      workingSetBytes: copies * bytes,
      gbPerSecond,
      gflopPerSecond: flops && rate(flops, medianMs),
      copyShare: copy && gbPerSecond / copy,
    };
  }
}

export function benchOps(context: SuiteContext, options: OpBenchOptions, collector: BenchCollector): Promise<void> {
  return new OpBench(context, options, collector).run();
}
