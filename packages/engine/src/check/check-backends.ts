import { FILLED_KERNEL, whyNoKernel } from '@opdiff/harness/device';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import type { Node } from '@opdiff/harness/program/graph';
import { Unsupported } from '@opdiff/harness/program/select-kernel';
import { Recorder } from '@opdiff/harness/recorder';
import type { Note } from '@opdiff/harness/report';
import type { Session } from '@opdiff/harness/session';
import type { Flags } from '@opdiff/harness/shell';
import type { SuiteContext } from '@opdiff/harness/suite';
import { ALL_OPS } from '@opdiff/ops/index';
import { BackendStages } from './backend-stages.ts';
import { checkParts } from './check.ts';
import { ModelJudge } from './model-judge.ts';
import type { CheckPlan } from './plan.ts';
import { publish } from './publish.ts';
import { StageResults } from './stage-results.ts';

/** Past this many bytes of weights, a model is run only a layer at a time. */
const MAX_BYTES_WHOLE = { quick: 2 ** 28, default: 2 ** 28, full: 2 ** 32 };

export interface BackendCheck {
  readonly plan: CheckPlan;
  /** The model's place in the run. */
  readonly order: number;
  /** The reference's greedy tokens, if the steps are those. */
  readonly greedy?: readonly number[];
  /** The checkpoint or preset as it was named, and the flags that repeat this check. */
  readonly argument: string;
  readonly fill?: boolean;
  readonly flags: Flags;
}

function unjudged(plan: CheckPlan, reason: string): StageResults {
  const results = new StageResults();
  results.skipRest(plan.stageNames(), reason);
  return results;
}

function unsupportedReason({ info }: Session, plan: CheckPlan, error: Unsupported): string {
  if (info.kernels.some(({ name }) => name === FILLED_KERNEL)) return error.message;
  const has = (op: string | undefined): boolean => info.kernels.some((kernel) => kernel.op === op);
  const nodes = plan.promptGraphs().flatMap((graph) => graph.nodes);
  const missing = new Set(
    nodes.filter((node) => !has(node.spec.name) && !has(node.fallback?.spec.name)).map(({ spec }) => spec.name),
  );
  if (missing.size === 0) return error.message;
  const reasons = [`not implemented: ${[...missing].join(', ')}`, whyNoKernel(info, [...missing]) ?? []].flat();
  return `${reasons.join('; ')}. --fill takes them from the built-in backend`;
}

/** A backend's stages, or the results of one that cannot be judged. */
async function open(session: Session, plan: CheckPlan, timeoutMs?: number): Promise<BackendStages | StageResults> {
  try {
    return await BackendStages.open(session, plan, timeoutMs);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    if (error instanceof Unsupported) return unjudged(plan, unsupportedReason(session, plan, error));
    const results = new StageResults();
    results.add(plan.stageNames()[0], { status: 'error', reason: `while asked what it supports: ${messageOf(error)}` });
    return results;
  }
}

const isFilled = ({ kernel }: Node): boolean => kernel?.name === FILLED_KERNEL;
const isOwn = (node: Node): boolean => !isFilled(node);

/** Whose kernels ran, and which stages they hide. */
function kernelNotes({ info }: Session, source: BackendStages, model: string): Note[] {
  const about = { backend: info.name, name: model };
  const blocks = source.opsOf(({ spec }) => spec.finalOutput !== undefined).join(', ');
  const notes: Note[] = [];
  if (blocks)
    notes.push({ kind: 'info', ...about, text: `${blocks} ran fused: only the stages that it writes have results` });
  if (!info.kernels.some(({ name }) => name === FILLED_KERNEL)) return notes;
  const [filled, own] = [source.opsOf(isFilled), source.opsOf(isOwn)];
  const offered = new Set(info.kernels.filter(({ name }) => name !== FILLED_KERNEL).map(({ op }) => op));
  const idle = [...offered].filter((op) => !own.includes(op));
  if (filled.length > 0)
    notes.push({ kind: 'filled', ...about, text: `from the built-in backend: ${filled.join(', ')}` });
  if (idle.length > 0) {
    const hasBlock = ALL_OPS.some(({ name, finalOutput }) => finalOutput !== undefined && idle.includes(name));
    const hint = hasBlock ? '. "Fused blocks" in docs/models.md lists the layers that call a block' : '';
    const text = `its own ${idle.join(', ')} never ran: this model makes no call that the kernel accepts${hint}`;
    notes.push({ kind: 'not covered', ...about, text });
  }
  return notes;
}

function nearTieNotes({ source, choices, results }: ModelJudge, { plan, greedy = [] }: BackendCheck): Note[] {
  const at = greedy.findIndex((token, index) => index < choices.length && token !== choices[index]);
  if (at < 0 || results.firstFailure !== undefined) return [];
  const text = `greedy token ${at} is ${choices[at]} here, a near-tie with ${greedy[at]}; the check went on from the latter`;
  return [{ kind: 'info', backend: source.name, name: plan.model.name, text }];
}

async function checkWhole(context: SuiteContext, plan: CheckPlan, judges: readonly ModelJudge[]): Promise<void> {
  const { name, weightBytes } = plan.model;
  const isPartial = plan.input !== undefined || !plan.parts.every((part) => plan.judges(part));
  if (isPartial || judges.length === 0 || context.signal?.aborted) return;
  if (weightBytes > MAX_BYTES_WHOLE[context.level]) {
    const way = weightBytes <= MAX_BYTES_WHOLE.full ? '; --level full also runs it whole' : '';
    context.notes.push({ kind: 'info', name, text: `it was run a layer at a time${way}` });
    return;
  }
  context.progress?.(`${name}: the whole model`);
  await Promise.all(judges.map((judge) => judge.judgeWhole()));
}

/** The layer check of one model on every backend of the run. It gives the backends whose own kernels ran. */
export async function checkBackends(context: SuiteContext, check: BackendCheck): Promise<string[]> {
  const { plan } = check;
  const { sessions, absent } = context;
  const model = plan.model.name;
  const opened = await Promise.all(sessions.map((session) => open(session, plan, context.timeoutMs)));
  const checks = opened.map((source) => (source instanceof StageResults ? source : new ModelJudge(source, plan)));
  const judges = checks.filter((each) => each instanceof ModelJudge);
  await checkParts(plan, judges, context);
  await checkWhole(context, plan, judges);

  const report = (results: StageResults, backend: string, source: string, place: number): void => {
    const flags = { backend: source, fill: check.fill };
    const recorder = new Recorder(context, { suite: 'model', backend, model: check.argument, flags });
    publish(recorder, results, { model, repeat: recorder.repeat(check.flags), order: [check.order, place] });
  };
  for (const [place, session] of sessions.entries()) {
    const [source, judge] = [opened[place], checks[place]];
    report(judge instanceof StageResults ? judge : judge.results, session.info.name, session.backend.source, place);
    if (source instanceof BackendStages) context.notes.push(...kernelNotes(session, source, model));
  }
  for (const [place, { name, source, absent: reason = '' }] of absent.entries()) {
    report(unjudged(plan, reason), name, source, sessions.length + place);
  }
  context.notes.push(...judges.flatMap((judge) => nearTieNotes(judge, check)));
  return opened.flatMap((source) =>
    source instanceof BackendStages && source.opsOf(isOwn).length > 0 ? source.name : [],
  );
}
