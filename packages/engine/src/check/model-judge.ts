import { explainStage } from '@opdiff/harness/diagnose/explain-stage';
import type { Estimate } from '@opdiff/harness/program/estimate';
import { adopted } from '@opdiff/harness/program/expect';
import { firstStage, named, type Observed } from '@opdiff/harness/program/graph';
import { judgeSpan, judgeStages, type StageVerdict } from '@opdiff/harness/program/judge';
import { estimateStages } from '@opdiff/harness/program/propagate';
import type { Memo, Setting } from '@opdiff/harness/program/setting';
import { isFailure } from '@opdiff/harness/recorder';
import { convertedTo, type Tensor } from '@opdiff/harness/tensor';
import { CarriedValues, type EstimatesByName } from '../carried.ts';
import { GREEDY, GREEDY_LOGITS, LOGITS, RESIDUAL } from '../model.ts';
import { stretchesOf } from '../part-weights.ts';
import { checkFinite } from '../reference.ts';
import { WHOLE_MODEL } from './backend-stages.ts';
import type { CheckPlan, ModelPass } from './plan.ts';
import { StageResults } from './stage-results.ts';
import { type ObservedStages, type PartRun, StageError, type StageSource } from './stage-source.ts';
import { WithoutFailures } from './without-failures.ts';

const ERRORS_ADD_UP = 'errors within the bounds of single ops add up: look at the stages with the largest L2 error';
const ALIASING =
  'it fails only when buffers are reused: look for a kernel that reads what its output held, writes outside it, or races';

/** What all judges share of one pass through one part. `feeds` has the weights and the tokens. */
interface SharedPass extends Omit<PartRun, 'graph'> {
  /** The residual, unless the part before gives it. */
  readonly start: Tensor | undefined;
  readonly memo: Memo;
  progress(label: string): void;
}

type PartPass = SharedPass & Pick<PartRun, 'graph'>;

/** Judges one source, a part at a time: each stage from its own earlier ones, and each part from the tokens. */
export class ModelJudge {
  readonly source: StageSource;
  readonly results = new StageResults();
  /** The source's own argmax after each pass. */
  readonly choices: number[] = [];
  private readonly plan: CheckPlan;
  private readonly own = new CarriedValues();
  /** Of another engine: the same, with right values in place of the stages that failed. */
  private readonly mended = new CarriedValues();
  private readonly reference = new CarriedValues();
  /** The reference's last logits of each pass. */
  private readonly logits: Estimate[] = [];
  /** End-to-end verdicts on the current part, which are listed after all of its stages. */
  private overall = new StageResults();
  private stopped = false;
  private readonly draw: number;

  constructor(source: StageSource, plan: CheckPlan, draw = 0) {
    this.draw = draw;
    this.source = source;
    this.plan = plan;
  }

  async judgePass(shared: SharedPass): Promise<void> {
    if (this.stopped) return;
    const { part, pass, feeds, start } = shared;
    if (start) this.startFrom(start, pass);
    const graph = this.source.graph(part, pass);
    const step = { ...shared, graph };
    if (this.isBackend && !this.plan.judges(part)) {
      const expected = await this.runReference(step, () => undefined);
      const { center } = named(expected, graph.output);
      this.own.residuals[pass.index] = { center: convertedTo('f32', center), trust: 'exact' };
      return;
    }
    const estimates = this.own.start(graph, pass.index, feeds);
    const observed = await this.observe(step, estimates);
    if (observed === undefined) return;
    const expected = await this.runReference(step, observed.stage);
    const setting = this.settingOf(pass);
    const mended = this.isBackend
      ? undefined
      : new WithoutFailures(step, this.mended.start(graph, pass.index, feeds), observed.stage, setting, this.results);
    for await (const judged of this.verdicts(step, estimates, observed.stage)) {
      if (!this.plan.judges(part)) continue;
      if (mended) await this.recordWritten(judged, pass, named(expected, judged.stage), mended);
      else this.recordCaptured(judged, pass);
      if (judged.stage.name === GREEDY) this.noteChoice(judged);
    }
    this.own.advance(graph, pass.index, estimates);
    if (mended) this.mended.advance(graph, pass.index, this.results.firstFailure ? await mended.finish() : estimates);
    if (part !== 'embedding' && this.plan.judges(part)) this.judgeOutput(step, observed, expected);
    if (part === 'head') this.logits.push(named(expected, { name: GREEDY_LOGITS }));
  }

  endPart(): void {
    const cause = this.results.firstFailure;
    for (const [name, entry] of this.overall.entries) {
      if (cause === undefined || !isFailure(entry)) this.results.add(name, entry);
      else if (name === `${LOGITS}.end_to_end`)
        this.results.add(name, { ...entry, diagnosis: `it follows from ${cause}` });
      else this.results.add(name, { status: 'skip', reason: `not judged end to end: ${cause} diverged before it` });
    }
    this.overall = new StageResults();
    this.source.endPart?.();
  }

  /** Judges the logits of the model as a user runs it: in one program, with all weights on the device. */
  async judgeWhole(): Promise<void> {
    if (this.source.runWhole === undefined || this.results.firstFailure !== undefined) return;
    try {
      for (const [index, got] of (await this.source.runWhole()).entries()) {
        const judgement = judgeSpan(LOGITS, got, this.logits[index]);
        const diagnosis = judgement.status === 'fail' ? ALIASING : undefined;
        this.results.add(WHOLE_MODEL, { ...judgement, diagnosis }, this.plan.passes[index]);
      }
    } catch (error) {
      if (!(error instanceof StageError)) throw error;
      this.results.add(error.stage, { status: 'error', reason: error.message });
    }
  }

  private get isBackend(): boolean {
    return this.source.setting.source === 'program';
  }

  private settingOf({ position }: ModelPass): Setting {
    return { ...this.source.setting, draw: this.draw, variables: { cache_len: position } };
  }

  /** A backend is given these very numbers. Another engine wrote down a copy of what it had. */
  private startFrom(residual: Tensor, pass: ModelPass): void {
    const given = this.isBackend ? convertedTo('f32', residual) : residual;
    const estimate = adopted({ name: RESIDUAL }, given, this.settingOf(pass));
    for (const { residuals } of [this.own, this.mended, this.reference]) residuals[pass.index] = estimate;
  }

  private async *verdicts(
    step: PartPass,
    estimates: EstimatesByName,
    observed: Observed,
  ): AsyncGenerator<StageVerdict> {
    const spoilt = { fromBadIndices: new Set<string>(), wrong: new Set<string>() };
    for (const stretch of stretchesOf(step.graph)) {
      await step.weights.followEstimates(estimates);
      for (const judged of judgeStages(stretch, estimates, observed, this.settingOf(step.pass), spoilt)) {
        step.progress(`judged ${judged.stage.name}`);
        yield judged;
      }
    }
  }

  private async runReference(step: PartPass, observed: Observed): Promise<EstimatesByName> {
    const { graph, pass, feeds, weights, memo } = step;
    let expected = this.reference.start(graph, pass.index, feeds);
    for (const node of graph.nodes) {
      step.progress(`the reference's ${firstStage(node)}`);
      expected = estimateStages({ ...graph, nodes: [node] }, expected, observed, { ...this.settingOf(pass), memo });
      if (Object.values(node.outputs).some(({ dtype }) => dtype === 'i32')) await weights.followEstimates(expected);
    }
    checkFinite(this.plan.model, graph, (stage) => named(expected, stage).center);
    this.reference.advance(graph, pass.index, expected);
    return expected;
  }

  /** If a kernel breaks, the stages before it are still judged, and nothing after it. */
  private async observe(step: PartPass, start: EstimatesByName): Promise<ObservedStages | undefined> {
    const { part, graph, pass, weights } = step;
    const feeds = new Map([...start].map(([name, { center }]) => [name, center]));
    try {
      return await this.source.observe({ part, graph, pass, weights, feeds });
    } catch (error) {
      if (!(error instanceof StageError)) throw error;
      const verdicts = this.verdicts(step, start, ({ name }) => error.before.get(name));
      for await (const verdict of verdicts) this.recordCaptured(verdict, pass);
      this.results.add(error.stage, { status: 'error', reason: error.message }, pass);
      this.results.skipRest(this.plan.stageNames(), `not judged: the backend broke at ${error.stage}`);
      this.stopped = true;
      return undefined;
    }
  }

  private recordCaptured(judged: StageVerdict, pass: ModelPass): void {
    const { stage, node, verdict } = judged;
    const isNew = verdict.status === 'fail' && this.results.entries.get(stage.name)?.status !== 'fail';
    const explanation = isNew ? explainStage(judged, this.settingOf(pass)) : undefined;
    const reason = isNew ? `${verdict.reason}, from ${node.spec.name}` : verdict.reason;
    this.results.add(stage.name, { ...verdict, reason, ...explanation }, pass);
  }

  /**
   * While nothing has failed, the reference's own stage is sharper than one recomputed from rounded copies. After a
   * failure it is no measure: its radius spans the whole model.
   */
  private async recordWritten(
    judged: StageVerdict,
    pass: ModelPass,
    expected: Estimate,
    mended: WithoutFailures,
  ): Promise<void> {
    const { stage, got, verdict: local } = judged;
    const cause = this.results.firstFailure;
    let judgement = local;
    if (stage.dtype !== 'i32' && cause === undefined) {
      if (local.width !== undefined && expected.runs === undefined) judgement = judgeSpan(stage.name, got, expected);
    } else if (stage.dtype !== 'i32' && local.status !== 'pass') {
      judgement = (await mended.verdictOn(judged)) ?? local;
    }
    // A step's logits span the whole model.
    const inherited = cause !== undefined && pass.index > 0 ? `it may follow from ${cause}` : undefined;
    const diagnosis = judgement.status === 'fail' ? (inherited ?? this.source.hint) : undefined;
    this.results.add(stage.name, { ...judgement, diagnosis }, pass);
  }

  private judgeOutput({ part, graph, pass }: PartPass, observed: ObservedStages, expected: EstimatesByName): void {
    const label = part === 'head' ? LOGITS : `layers.${part}`;
    const whole = { ...graph.output, internal: false };
    const stage = label === LOGITS && !observed.stage(whole) ? { ...whole, name: GREEDY_LOGITS } : whole;
    const passes = (suffix: string, got: Tensor | undefined, cause: string): boolean => {
      if (got === undefined) return false;
      const judgement = judgeSpan(stage.name, got, named(expected, stage));
      const failed = judgement.status === 'fail';
      this.overall.add(`${label}.${suffix}`, { ...judgement, diagnosis: failed ? cause : undefined }, pass);
      return !failed;
    };
    if (passes('end_to_end', observed.stage(stage), this.source.hint ?? ERRORS_ADD_UP)) {
      passes('untapped', observed.uncaptured, ALIASING);
    }
  }

  private noteChoice({ got, verdict }: StageVerdict): void {
    this.choices.push(got.data[0]);
    // Whether another engine went on from a token that it should not have chosen is not known.
    if (verdict.status === 'fail' && !this.isBackend) this.stopped = true;
  }
}
