import { startingValues } from '@opdiff/harness/program/interpret';
import type { Memo } from '@opdiff/harness/program/setting';
import type { SuiteContext } from '@opdiff/harness/suite';
import type { Part } from '../model.ts';
import { CheckedPrompt } from '../prompt.ts';
import { loadWeights } from '../reference.ts';
import type { ModelJudge } from './model-judge.ts';
import type { CheckPlan } from './plan.ts';

type Progress = Pick<SuiteContext, 'signal' | 'progress'>;

/** Lets Ctrl-C and devices be heard between stretches of arithmetic. */
function breathe(): Promise<void> {
  return new Promise((resume) => setTimeout(resume));
}

async function checkPart(plan: CheckPlan, part: Part, judges: readonly ModelJudge[], watcher: Progress): Promise<void> {
  const graphs = judges.flatMap(({ source }) => plan.passes.map((pass) => source.graph(part, pass)));
  // The same objects for all judges, so that they can share the reference's results.
  const given = new Map(judges.flatMap(({ source }) => [...startingValues(source.graph(part, plan.passes[0]))]));
  for (const graph of graphs) await loadWeights(graph, given);
  for (const pass of plan.passes) {
    const step = pass.index > 0 ? `, step ${pass.index}` : '';
    watcher.progress?.(`${plan.model.name}: ${typeof part === 'number' ? `layer ${part}` : part}${step}`);
    await breathe();
    if (watcher.signal?.aborted) return;
    const feeds = new Map([...given, ...new CheckedPrompt(plan.model, pass.tokens).feeds()]);
    const memo: Memo = new Map();
    await Promise.all(judges.map((judge) => judge.judgePass(part, pass, feeds, memo)));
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
