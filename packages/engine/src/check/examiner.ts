import type { Estimate } from '@opdiff/harness/program/estimate';
import { explainStage } from '@opdiff/harness/program/explain-stage';
import { carriedState, named, type Stage } from '@opdiff/harness/program/graph';
import { type JudgeSetting, judgeStages, type StageVerdict } from '@opdiff/harness/program/judge';
import { type Judgement, judgeSpan } from '@opdiff/harness/program/judge-span';
import { estimateStages, type Memo, startingEstimates } from '@opdiff/harness/program/propagate';
import { type Tensor, tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { GREEDY, GREEDY_LOGITS, LOGITS, type Part, RESIDUAL } from '../model.ts';
import { checkFinite } from '../reference.ts';
import { WHOLE_MODEL } from './backend-subject.ts';
import type { CheckPlan, Pass } from './plan.ts';
import { type Observation, type PartRun, StageError, type Subject } from './subject.ts';
import { isFailure, Tally } from './tally.ts';

const ERRORS_ADD_UP =
  'errors that each op is allowed add up, or are magnified: look for the stages with the largest ratios';
const NEEDS_TAPS =
  'it is right while every stage has a buffer of its own: a kernel reads what its output held before, writes outside it, or races';

type Estimates = Map<string, Estimate>;

/** What one run of the model hands from part to part and from pass to pass. */
class Thread {
  /** By pass. */
  readonly residuals: Estimate[] = [];
  state: Estimates = new Map();

  start({ graph, pass }: Omit<PartRun, 'feeds'>, feeds: ReadonlyMap<string, Tensor>): Estimates {
    const residual = this.residuals[pass.index];
    return startingEstimates(graph, feeds, residual ? new Map([...this.state, [RESIDUAL, residual]]) : this.state);
  }

  advance({ graph, pass }: Omit<PartRun, 'feeds'>, estimates: Estimates): void {
    this.residuals[pass.index] = named(estimates, graph.output);
    this.state = carriedState(graph, estimates);
  }
}

function labelOf(part: Part): string {
  return typeof part === 'number' ? `layers.${part}` : LOGITS;
}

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
  async examine(part: Part, pass: Pass, feeds: ReadonlyMap<string, Tensor>, memo: Memo): Promise<void> {
    if (this.stopped) return;
    const step = { graph: this.subject.graph(part, pass), pass };
    const setting = { ...this.subject.setting, variables: { cache_len: pass.position } };
    const start = this.own.start(step, feeds);
    const bypassed = setting.tapped && !this.plan.judges(part);
    const run = { ...step, feeds: new Map([...start].map(([name, { center }]) => [name, center])) };
    const observation = bypassed
      ? { stage: (): undefined => undefined }
      : await this.attempt(() => this.subject.observe(run), pass);
    if (observation === undefined) return;

    const expected = estimateStages(step.graph, this.reference.start(step, feeds), observation.stage, {
      ...setting,
      memo,
    });
    this.reference.advance(step, expected);
    if (bypassed) {
      const { center } = named(expected, step.graph.output);
      this.own.residuals[pass.index] = {
        center: tensorOfValues('f32', center.shape, valuesOf(center)),
        trust: 'exact',
      };
      return;
    }
    const { verdicts, estimates } = judgeStages(step.graph, start, observation.stage, setting);
    this.own.advance(step, estimates);
    // A choice that makes no sense, which the reference has followed, may also give NaN.
    const choseWell = verdicts.every(({ node, status }) => !node.choice || status !== 'fail');
    if (choseWell && this.tally.firstFailure === undefined) {
      checkFinite(this.plan.model, step.graph, (stage) => named(expected, stage).center);
    }
    if (!this.plan.judges(part)) return;
    for (const verdict of verdicts) this.record(verdict, observation, named(expected, verdict.stage), setting, pass);
    if (part !== 'embedding') this.judgeOutput(labelOf(part), run, observation, expected);
    if (part === 'head') this.noteChoice(verdicts, observation, named(expected, { name: GREEDY_LOGITS }));
  }

  async endPart(part: Part): Promise<void> {
    const cause = this.tally.firstFailure;
    for (const [name, entry] of this.overall.entries) {
      if (cause === undefined || !isFailure(entry)) this.tally.add(name, entry);
      else if (name === `${LOGITS}.end_to_end`)
        this.tally.add(name, { ...entry, diagnosis: `it follows from ${cause}` });
      else this.tally.add(name, { status: 'skip', reason: `not judged end to end: ${cause} moved before it` });
    }
    this.overall = new Tally();
    this.own.state = new Map();
    this.reference.state = new Map();
    await this.subject.endPart();
    const broke = part === 'head' && this.stopped && this.subject.setting.tapped;
    if (broke) this.tally.skipRest(this.plan.stageNames(), 'not judged: a kernel threw, crashed or hung');
  }

  /** Judges the logits of the model as a user runs it: in one program, with all weights on the device. */
  async examineWhole(): Promise<void> {
    if (this.subject.runWhole === undefined || this.tally.firstFailure !== undefined) return;
    const logits = await this.attempt(async () => this.subject.runWhole?.());
    for (const [index, got] of logits?.entries() ?? []) {
      const judgement = judgeSpan(LOGITS, got, this.logits[index]);
      const diagnosis = judgement.status === 'fail' ? NEEDS_TAPS : undefined;
      this.tally.add(WHOLE_MODEL, { ...judgement, diagnosis }, this.plan.passes[index]);
    }
  }

  private async attempt<T>(work: () => Promise<T>, pass?: Pass): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof StageError)) throw error;
      this.tally.add(error.stage, { status: 'error', reason: error.message }, pass);
      this.stopped = true;
      return undefined;
    }
  }

  private record(
    verdict: StageVerdict,
    observation: Observation,
    expected: Estimate,
    setting: JudgeSetting,
    pass: Pass,
  ): void {
    const { stage, node, call: _, ...local } = verdict;
    const cause = this.tally.firstFailure;
    if (setting.tapped) {
      const isNew = local.status === 'fail' && this.tally.entries.get(stage.name)?.status !== 'fail';
      const reason = isNew ? `${local.reason}, from ${node.spec.name}` : local.reason;
      this.tally.add(stage.name, { ...local, reason, ...(isNew ? explainStage(verdict, setting) : {}) }, pass);
      return;
    }
    const judgement = this.secondOpinion(stage, local, observation, expected);
    const inherited = cause !== undefined && stage.name.startsWith(GREEDY) ? `it may follow from ${cause}` : undefined;
    const diagnosis = judgement.status === 'fail' ? (inherited ?? this.subject.hint) : undefined;
    this.tally.add(stage.name, { ...judgement, diagnosis }, pass);
  }

  /**
   * Another engine's stage may also be compared with the reference's own. While nothing has failed, that is sharper
   * than recomputing it from rounded copies. After a failure, it clears a stage that was not made from the wrong one.
   */
  private secondOpinion(stage: Stage, local: Judgement, observation: Observation, expected: Estimate): Judgement {
    if (stage.dtype === 'i32') return local;
    const direct = (): Judgement => judgeSpan(stage.name, observation.stage(stage) as Tensor, expected);
    if (this.tally.firstFailure === undefined)
      return local.width !== undefined && !expected.variants ? direct() : local;
    const other = local.status === 'pass' ? local : direct();
    return other.status === 'pass' ? other : local;
  }

  private judgeOutput(label: string, { graph, pass }: PartRun, observation: Observation, expected: Estimates): void {
    const whole = { ...graph.output, internal: false };
    const stage = label === LOGITS && !observation.stage(whole) ? { ...whole, name: GREEDY_LOGITS } : whole;
    const judge = (suffix: string, got: Tensor | undefined, cause: string | undefined): Judgement | undefined => {
      const judgement = got && judgeSpan(stage.name, got, named(expected, stage));
      const diagnosis = judgement?.status === 'fail' ? cause : undefined;
      if (judgement) this.overall.add(`${label}.${suffix}`, { ...judgement, diagnosis }, pass);
      return judgement;
    };
    const tapped = judge('end_to_end', observation.stage(stage), this.subject.hint ?? ERRORS_ADD_UP);
    if (tapped?.status !== 'fail') judge('untapped', observation.untapped, NEEDS_TAPS);
  }

  private noteChoice(verdicts: readonly StageVerdict[], observation: Observation, logits: Estimate): void {
    this.logits.push(logits);
    const choice = verdicts.find(({ stage }) => stage.name === GREEDY);
    if (choice) this.choices.push(observation.stage(choice.stage)?.data[0] as number);
    // Whether another engine went on from a token that it should not have chosen is not known.
    if (choice?.status === 'fail' && !this.subject.setting.tapped) this.stopped = true;
  }
}
