import { startingValues } from '@opdiff/harness/program/interpret';
import type { Memo } from '@opdiff/harness/program/propagate';
import type { SuiteContext } from '@opdiff/harness/suite';
import type { Part } from '../model.ts';
import { CheckedPrompt } from '../prompt.ts';
import { loadWeights } from '../reference.ts';
import type { Examiner } from './examiner.ts';
import type { CheckPlan } from './plan.ts';

type Progress = Pick<SuiteContext, 'signal' | 'progress'>;

/** Lets Ctrl-C and devices be heard between stretches of arithmetic. */
function breathe(): Promise<void> {
  return new Promise((resume) => setTimeout(resume));
}

async function checkPart(
  plan: CheckPlan,
  part: Part,
  examiners: readonly Examiner[],
  watcher: Progress,
): Promise<void> {
  const graph = plan.graph(part, plan.passes[0]);
  // The same objects for all examiners, so that they can share the reference's results.
  const given = [...(await loadWeights(graph)), ...startingValues(graph)];
  for (const pass of plan.passes) {
    const step = pass.index > 0 ? `, step ${pass.index}` : '';
    watcher.progress?.(`${plan.model.name}: ${typeof part === 'number' ? `layer ${part}` : part}${step}`);
    await breathe();
    if (watcher.signal?.aborted) return;
    const feeds = new Map([...given, ...new CheckedPrompt(plan.model, pass.tokens).feeds()]);
    const memo: Memo = new Map();
    await Promise.all(examiners.map((examiner) => examiner.examine(part, pass, feeds, memo)));
  }
  for (const examiner of examiners) examiner.endPart();
}

/** Takes all examiners through the model side by side, holding one part's weights at a time. */
export async function checkParts(plan: CheckPlan, examiners: readonly Examiner[], watcher: Progress): Promise<void> {
  for (const part of examiners.length > 0 ? plan.parts : []) {
    if (watcher.signal?.aborted) return;
    await checkPart(plan, part, examiners, watcher);
  }
}
