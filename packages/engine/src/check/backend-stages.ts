import { workOf } from '@opdiff/harness/case';
import { type Device, isGpu } from '@opdiff/harness/device';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import { firstStage, type Graph, type Node, named } from '@opdiff/harness/program/graph';
import { readStages } from '@opdiff/harness/program/loaded';
import { lower, readTensor } from '@opdiff/harness/program/lower';
import { defaultLimitMs, SLOWEST_WORK_PER_MS } from '@opdiff/harness/recorder';
import type { Session } from '@opdiff/harness/session';
import type { Tensor } from '@opdiff/harness/tensor';
import { LOGITS, type ModelGraph, type Part } from '../model.ts';
import { Buffers } from '../runtime/buffers.ts';
import { cacheShapeFor } from '../runtime/cache-layout.ts';
import { DeviceModel, fitterFor } from '../runtime/device-model.ts';
import { PartOnDevice, upload } from './part-on-device.ts';
import type { CheckPlan, ModelPass } from './plan.ts';
import { type ObservedStages, type PartRun, StageError, type StageSource } from './stage-source.ts';
import { WeightsOnDevice } from './weights-on-device.ts';

export const WHOLE_MODEL = `${LOGITS}.whole_model`;

/** A part with its stages captured, and as it is usually run. They differ in what a fused block is asked for. */
type Fitted = Record<'captured' | 'usual', ModelGraph>;

function keyOf(part: Part, { tokens }: ModelPass): string {
  return `${part}/${tokens.length}`;
}

/** A backend under the layer check. It holds one part of the model at a time. */
export class BackendStages implements StageSource {
  readonly name: string;
  readonly setting: StageSource['setting'];
  private readonly session: Session;
  private readonly plan: CheckPlan;
  private readonly fitted = new Map<string, Fitted>();
  private readonly timeoutMs: number | undefined;
  private part: PartOnDevice | undefined;

  private constructor(session: Session, plan: CheckPlan, timeoutMs: number | undefined) {
    this.name = session.info.name;
    this.setting = { source: 'program', gpu: isGpu(session.info) };
    this.session = session;
    this.plan = plan;
    this.timeoutMs = timeoutMs;
  }

  /** Rejects with `Unsupported` if the backend cannot run some call. `timeoutMs` is for one run of one part. */
  static async open(session: Session, plan: CheckPlan, timeoutMs?: number): Promise<BackendStages> {
    const stages = new BackendStages(session, plan, timeoutMs);
    await session.use(defaultLimitMs('model', session.info.kind), async (device) => {
      const fitter = fitterFor(device);
      for (const part of plan.parts) {
        for (const pass of plan.passes.slice(0, 2)) {
          const graph = plan.graph(part, pass, cacheShapeFor(device.info));
          const fit = async (capture: boolean): Promise<ModelGraph> =>
            plan.judges(part) ? fitter.fit(graph, { capture }) : graph;
          stages.fitted.set(keyOf(part, pass), { captured: await fit(true), usual: await fit(false) });
        }
      }
    });
    return stages;
  }

  /** The ops of the calls that `test` takes. */
  opsOf(test: (node: Node) => boolean): string[] {
    const nodes = [...this.fitted.values()].flatMap(({ captured }) => captured.nodes.filter(({ kernel }) => kernel));
    return [...new Set(nodes.filter(test).map(({ spec }) => spec.name))].sort();
  }

  graph(part: Part, pass: ModelPass): ModelGraph {
    return named(this.fitted, { name: keyOf(part, pass) }).captured;
  }

  async observe(run: PartRun): Promise<ObservedStages> {
    try {
      return await this.session.use(this.limitMs([run.graph, run.graph]), (device) => {
        this.part ??= new PartOnDevice(device, run.weights);
        return this.part.observe(run, named(this.fitted, { name: keyOf(run.part, run.pass) }).usual);
      });
    } catch (error) {
      if (error instanceof UsageError) throw error;
      this.part = undefined;
      await this.session.close(true);
      throw (await this.findBrokenCall(run)) ?? new StageError(run.graph.output.name, messageOf(error));
    }
  }

  endPart(): void {
    this.part?.dispose();
    this.part = undefined;
  }

  async runWhole(): Promise<Tensor[]> {
    const { passes, parts } = this.plan;
    const graphs = passes.flatMap((pass) => parts.map((part) => this.graph(part, pass)));
    try {
      return await this.session.use(this.limitMs(graphs), (device) => this.runSequence(device));
    } catch (error) {
      if (error instanceof UsageError) throw error;
      await this.session.close(true);
      throw new StageError(WHOLE_MODEL, messageOf(error));
    }
  }

  private async runSequence(device: Device): Promise<Tensor[]> {
    const model = await DeviceModel.load(device, this.plan.model, this.plan.room());
    const sequence = await model.newSequence();
    const logits: Tensor[] = [];
    for (const { index, tokens } of this.plan.passes) {
      const data = await (index === 0 ? sequence.prefill(tokens) : sequence.step(tokens[0]));
      logits.push({ dtype: 'f32', shape: [1, data.length], data });
    }
    sequence.dispose();
    model.dispose();
    return logits;
  }

  private limitMs(graphs: readonly Pick<Graph, 'nodes'>[]): number {
    if (this.timeoutMs !== undefined) return this.timeoutMs * graphs.length;
    const work = graphs.flatMap(({ nodes }) => nodes).reduce((total, node) => total + workOf(node), 0);
    return defaultLimitMs('model', this.session.info.kind, work / SLOWEST_WORK_PER_MS);
  }

  /** Runs the pass again on a new device, waiting for each call, to see which one fails. */
  private async findBrokenCall(run: PartRun): Promise<StageError | undefined> {
    const { graph, pass } = run;
    const before = new Map<string, Tensor>();
    let current: Node | undefined;
    try {
      const { program, weights } = await this.session.use(this.limitMs([graph]), async (device) => {
        const weights = new WeightsOnDevice(device, run.weights);
        const others = upload(new Buffers(device), run, ['state', 'input']).places;
        return { weights, ...lower(device, graph, { places: new Map([...weights.placesFor(graph), ...others]) }) };
      });
      for (const [index, call] of program.calls.entries()) {
        const node = graph.nodes[index];
        current = node;
        await this.session.use(this.limitMs([{ nodes: [node] }]), async (device) => {
          await weights.follow(before);
          await device.run(await device.prepare({ calls: [call] }), { cache_len: pass.position });
          const stages = await readStages(node, (stage, operand) => readTensor(device, call.operands[operand], stage));
          for (const [name, tensor] of stages) before.set(name, tensor);
        });
      }
      return undefined;
    } catch (error) {
      if (error instanceof UsageError) throw error;
      return current && new StageError(firstStage(current), `${current.spec.name}: ${messageOf(error)}`, before);
    } finally {
      await this.session.close(true);
    }
  }
}
