import { MARGIN } from '@opdiff/harness/bounds/perturb';
import { startingValues } from '@opdiff/harness/program/interpret';
import type { Memo } from '@opdiff/harness/program/setting';
import type { SuiteContext } from '@opdiff/harness/suite';
import type { Part } from '../model.ts';
import { PartWeights } from '../part-weights.ts';
import { feedsOf } from '../prompt.ts';
import { describePart } from '../reference.ts';
import { ModelJudge } from './model-judge.ts';
import type { CheckPlan } from './plan.ts';
import type { StageResults } from './stage-results.ts';
import type { StageSource } from './stage-source.ts';

type Progress = Pick<SuiteContext, 'signal' | 'progress'>;

/** Lets Ctrl-C and devices be heard between stretches of arithmetic. */
function breathe(): Promise<void> {
  return new Promise((resume) => setTimeout(resume));
}

async function checkPart(plan: CheckPlan, part: Part, judges: readonly ModelJudge[], watcher: Progress): Promise<void> {
  const graphs = judges.flatMap(({ source }) => plan.passes.map((pass) => source.graph(part, pass)));
  let place = describePart(plan.model, part, plan.parts);
  const progress = (label: string): void => watcher.progress?.(`${place}: ${label.replace(`layers.${part}.`, '')}`);
  const weights = await PartWeights.load(graphs, progress);
  // The same objects for all judges, so that they can share the reference's results.
  const given = new Map(judges.flatMap(({ source }) => [...startingValues(source.graph(part, plan.passes[0]))]));
  for (const pass of plan.passes) {
    place = describePart(plan.model, part, plan.parts, pass.index);
    progress('running');
    await breathe();
    if (watcher.signal?.aborted) return;
    const feeds = new Map([...given, ...weights.tensors, ...feedsOf(plan.model, pass.tokens)]);
    const memo: Memo = new Map();
    const shared = { part, pass, weights, feeds, start: plan.startOf(part, pass), memo, progress };
    await Promise.all(judges.map((judge) => judge.judgePass(shared)));
  }
  for (const judge of judges) judge.endPart();
}

/** Takes all judges through the model side by side, holding one part's weights at a time. */
export async function checkParts(plan: CheckPlan, judges: readonly ModelJudge[], watcher: Progress): Promise<void> {
  for (const part of judges.length > 0 ? plan.parts : []) {
    if (watcher.signal?.aborted) return;
    await checkPart(plan, part, judges, watcher);
  }
}

const MAX_DRAWS = 4;
/** A radius of this share of the values stands for noise that a model no longer passes on linearly. */
const NOISY = 0.03;

function isMarginal({ entries, firstFailure = '' }: StageResults): boolean {
  const { width = 0, ratio = Infinity } = entries.get(firstFailure) ?? {};
  return width > NOISY && ratio < MARGIN;
}

/**
 * Judges another engine. Where a norm blows up a vector that nearly cancelled, a span's error has a long tail, which
 * eight perturbed runs can all miss. So a narrow failure of a noisy span counts only if it stands under new signs.
 */
export async function checkFile(plan: CheckPlan, source: StageSource, watcher: Progress): Promise<StageResults> {
  for (let draw = 0; ; draw++) {
    const judge = new ModelJudge(source, plan, draw);
    await checkParts(plan, [judge], watcher);
    if (draw === MAX_DRAWS - 1 || !isMarginal(judge.results)) return judge.results;
  }
}
