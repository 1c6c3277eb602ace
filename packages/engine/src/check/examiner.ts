import { explainStage } from '@opdiff/harness/diagnose/explain-stage';
import type { Estimate } from '@opdiff/harness/program/estimate';
import { named } from '@opdiff/harness/program/graph';
import { type JudgeSetting, judgeStages, type StageVerdict } from '@opdiff/harness/program/judge';
import { judgeSpan, type TensorVerdict } from '@opdiff/harness/program/judge-span';
import { estimateStages, type Memo, type Observed } from '@opdiff/harness/program/propagate';
import { isFailure } from '@opdiff/harness/recorder';
import { type Tensor, tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { GREEDY, GREEDY_LOGITS, LOGITS, type Part } from '../model.ts';
import { checkFinite } from '../reference.ts';
import { WHOLE_MODEL } from './backend-subject.ts';
import type { CheckPlan, Pass } from './plan.ts';
import { type Observation, StageError, type Subject } from './subject.ts';
import { Tally } from './tally.ts';
import { type EstimatesByName, type Step, Thread } from './thread.ts';

const ERRORS_ADD_UP = 'errors within the bounds of single ops add up: look at the stages with the largest L2 error';
const NEEDS_TAPS =
  'a kernel reads what its output held before, writes outside it, or races: with a buffer for every stage all is right';

type Feeds = ReadonlyMap<string, Tensor>;

/** Judges one subject, a part at a time: each stage from its own earlier ones, and each part from the tokens. */
export class Examiner {
  readonly subject: Subject;
  readonly tally = new Tally();
  /** The subject's own argmax after each pass. */
  readonly choices: number[] = [];
  private readonly plan: CheckPlan;
  private readonly own = new Thread();
  private readonly reference = new Thread();
  /** The reference's last logits of each pass. */
  private readonly logits: Estimate[] = [];
  /** End-to-end verdicts on the current part, which are listed after all of its stages. */
  private overall = new Tally();
  private stopped = false;

  constructor(subject: Subject, plan: CheckPlan) {
    this.subject = subject;
    this.plan = plan;
  }

  /** `feeds` has the weights and the tokens. */
  async examine(part: Part, pass: Pass, feeds: Feeds, memo: Memo): Promise<void> {
    if (this.stopped) return;
    const step = { graph: this.subject.graph(part, pass), pass };
    if (this.subject.setting.captured && !this.plan.judges(part)) {
      const { center } = named(
        this.runReference(step, feeds, () => undefined, memo),
        step.graph.output,
      );
      this.own.resume(step, tensorOfValues('f32', center.shape, valuesOf(center)));
      return;
    }
    const start = this.own.start(step, feeds);
    const observation = await this.observe(step, start);
    if (observation === undefined) return;
    const expected = this.runReference(step, feeds, observation.stage, memo);
    const { verdicts, estimates } = judgeStages(step.graph, start, observation.stage, this.settingOf(pass));
    this.own.advance(step, estimates);
    if (!this.plan.judges(part)) return;
    for (const verdict of verdicts) {
      if (this.subject.setting.captured) this.recordCaptured(verdict, pass);
      else
        this.recordWritten(verdict, pass, observation.stage(verdict.stage) as Tensor, named(expected, verdict.stage));
    }
    if (part !== 'embedding')
      this.judgeOutput(part === 'head' ? LOGITS : `layers.${part}`, step, observation, expected);
    if (part === 'head') this.noteChoice(verdicts, observation, named(expected, { name: GREEDY_LOGITS }));
  }

  endPart(): void {
    const cause = this.tally.firstFailure;
    for (const [name, entry] of this.overall.entries) {
      if (cause === undefined || !isFailure(entry)) this.tally.add(name, entry);
      else if (name === `${LOGITS}.end_to_end`)
        this.tally.add(name, { ...entry, diagnosis: `it follows from ${cause}` });
      else this.tally.add(name, { status: 'skip', reason: `not judged end to end: ${cause} moved before it` });
    }
    this.overall = new Tally();
    this.subject.endPart?.();
  }

  /** Judges the logits of the model as a user runs it: in one program, with all weights on the device. */
  async examineWhole(): Promise<void> {
    if (this.subject.runWhole === undefined || this.tally.firstFailure !== undefined) return;
    try {
      for (const [index, got] of (await this.subject.runWhole()).entries()) {
        const judgement = judgeSpan(LOGITS, got, this.logits[index]);
        const diagnosis = judgement.status === 'fail' ? NEEDS_TAPS : undefined;
        this.tally.add(WHOLE_MODEL, { ...judgement, diagnosis }, this.plan.passes[index]);
      }
    } catch (error) {
      if (!(error instanceof StageError)) throw error;
      this.tally.add(error.stage, { status: 'error', reason: error.message });
    }
  }

  private settingOf({ position }: Pass): JudgeSetting {
    return { ...this.subject.setting, variables: { cache_len: position } };
  }

  private runReference(step: Step, feeds: Feeds, observed: Observed, memo: Memo): EstimatesByName {
    const setting = { ...this.settingOf(step.pass), memo };
    const expected = estimateStages(step.graph, this.reference.start(step, feeds), observed, setting);
    checkFinite(this.plan.model, step.graph, (stage) => named(expected, stage).center);
    this.reference.advance(step, expected);
    return expected;
  }

  /** If a kernel breaks, the stages before it are still judged, and nothing after it. */
  private async observe({ graph, pass }: Step, start: EstimatesByName): Promise<Observation | undefined> {
    const feeds = new Map([...start].map(([name, { center }]) => [name, center]));
    try {
      return await this.subject.observe({ graph, pass, feeds });
    } catch (error) {
      if (!(error instanceof StageError)) throw error;
      const { verdicts } = judgeStages(graph, start, ({ name }) => error.before.get(name), this.settingOf(pass));
      for (const verdict of verdicts) this.recordCaptured(verdict, pass);
      this.tally.add(error.stage, { status: 'error', reason: error.message }, pass);
      this.tally.skipRest(this.plan.stageNames(), `not judged: the backend broke at ${error.stage}`);
      this.stopped = true;
      return undefined;
    }
  }

  private recordCaptured(verdict: StageVerdict, pass: Pass): void {
    const { stage, node, call: _, ...judgement } = verdict;
    const isNew = judgement.status === 'fail' && this.tally.entries.get(stage.name)?.status !== 'fail';
    const explanation = isNew ? explainStage(verdict, this.settingOf(pass)) : undefined;
    const reason = isNew ? `${judgement.reason}, from ${node.spec.name}` : judgement.reason;
    this.tally.add(stage.name, { ...judgement, reason, ...explanation }, pass);
  }

  /**
   * Another engine's stage may also be compared with the reference's own. While nothing has failed, that is sharper
   * than recomputing it from rounded copies. After a failure, it clears a stage that was not made from the wrong one.
   */
  private recordWritten({ stage, node: _, ...local }: StageVerdict, pass: Pass, got: Tensor, expected: Estimate): void {
    const cause = this.tally.firstFailure;
    const isSharper = cause === undefined && local.width !== undefined && expected.variants === undefined;
    const mayClear = cause !== undefined && local.status !== 'pass';
    const direct = stage.dtype !== 'i32' && (isSharper || mayClear) ? judgeSpan(stage.name, got, expected) : undefined;
    const judgement: TensorVerdict = direct && (isSharper || direct.status === 'pass') ? direct : local;
    // A step's logits span the whole model.
    const inherited = cause !== undefined && pass.index > 0 ? `it may follow from ${cause}` : undefined;
    const diagnosis = judgement.status === 'fail' ? (inherited ?? this.subject.hint) : undefined;
    this.tally.add(stage.name, { ...judgement, diagnosis }, pass);
  }

  private judgeOutput(label: string, { graph, pass }: Step, observation: Observation, expected: EstimatesByName): void {
    const whole = { ...graph.output, internal: false };
    const stage = label === LOGITS && !observation.stage(whole) ? { ...whole, name: GREEDY_LOGITS } : whole;
    const passes = (suffix: string, got: Tensor | undefined, cause: string): boolean => {
      if (got === undefined) return false;
      const judgement = judgeSpan(stage.name, got, named(expected, stage));
      const failed = judgement.status === 'fail';
      this.overall.add(`${label}.${suffix}`, { ...judgement, diagnosis: failed ? cause : undefined }, pass);
      return !failed;
    };
    if (passes('end_to_end', observation.stage(stage), this.subject.hint ?? ERRORS_ADD_UP)) {
      passes('untapped', observation.untapped, NEEDS_TAPS);
    }
  }

  private noteChoice(verdicts: readonly StageVerdict[], observation: Observation, logits: Estimate): void {
    this.logits.push(logits);
    const choice = verdicts.find(({ stage }) => stage.name === GREEDY);
    if (choice) this.choices.push(observation.stage(choice.stage)?.data[0] as number);
    // Whether another engine went on from a token that it should not have chosen is not known.
    if (choice?.status === 'fail' && !this.subject.setting.captured) this.stopped = true;
  }
}
