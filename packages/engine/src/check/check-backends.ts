import { messageOf, UsageError } from '@opdiff/harness/errors';
import { FILLED_KERNEL, Unsupported } from '@opdiff/harness/program/select-kernel';
import { Recorder } from '@opdiff/harness/recorder';
import type { Note } from '@opdiff/harness/report';
import type { Session } from '@opdiff/harness/session';
import type { Flags } from '@opdiff/harness/shell';
import type { SuiteContext } from '@opdiff/harness/suite';
import { BackendSubject } from './backend-subject.ts';
import { checkParts } from './check.ts';
import { Examiner } from './examiner.ts';
import type { CheckPlan } from './plan.ts';
import { publish } from './publish.ts';
import { Tally } from './tally.ts';

/** Past this many bytes of weights, a model is run only a layer at a time. */
const MAX_BYTES_WHOLE = { default: 2 ** 28, full: 2 ** 32 };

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

function unjudged(plan: CheckPlan, reason: string): Tally {
  const tally = new Tally();
  tally.skipRest(plan.stageNames(), reason);
  return tally;
}

function unsupportedReason({ info }: Session, plan: CheckPlan, error: Unsupported): string {
  if (info.kernels.some(({ name }) => name === FILLED_KERNEL)) return error.message;
  const has = (op: string | undefined): boolean => info.kernels.some((kernel) => kernel.op === op);
  const nodes = plan.promptGraphs().flatMap((graph) => graph.nodes);
  const missing = new Set(
    nodes.filter((node) => !has(node.spec.name) && !has(node.fallback?.spec.name)).map(({ spec }) => spec.name),
  );
  if (missing.size === 0) return error.message;
  return `not implemented: ${[...missing].join(', ')}. --fill takes them from the built-in backend`;
}

/** An examiner, or the results of a backend that cannot be examined. */
async function open(session: Session, plan: CheckPlan, { timeoutMs }: SuiteContext): Promise<BackendSubject | Tally> {
  try {
    return await BackendSubject.open(session, plan, timeoutMs);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    if (error instanceof Unsupported) return unjudged(plan, unsupportedReason(session, plan, error));
    const tally = new Tally();
    tally.add(plan.stageNames()[0], { status: 'error', reason: `while asked what it supports: ${messageOf(error)}` });
    return tally;
  }
}

function fillNotes({ info }: Session, subject: BackendSubject, model: string): Note[] {
  const { filled, own } = subject.opsUsed();
  if (!info.kernels.some(({ name }) => name === FILLED_KERNEL)) return [];
  const offered = new Set(info.kernels.filter(({ name }) => name !== FILLED_KERNEL).map(({ op }) => op));
  const idle = [...offered].filter((op) => !own.includes(op));
  const about = { backend: info.name, name: model };
  const notes: Note[] = [];
  if (filled.length > 0)
    notes.push({ kind: 'filled', ...about, text: `from the built-in backend: ${filled.join(', ')}` });
  if (idle.length > 0) {
    const text = `its own ${idle.join(', ')} never ran: this model makes no call that the kernel accepts`;
    notes.push({ kind: 'not covered', ...about, text });
  }
  return notes;
}

function nearTieNotes({ subject, choices, tally }: Examiner, { plan, greedy = [] }: BackendCheck): Note[] {
  const at = greedy.findIndex((token, index) => index < choices.length && token !== choices[index]);
  if (at < 0 || tally.firstFailure !== undefined) return [];
  const text = `greedy token ${at} is ${choices[at]} here, a near-tie with ${greedy[at]}; the check went on from the latter`;
  return [{ kind: 'info', backend: subject.name, name: plan.model.name, text }];
}

async function checkWhole(context: SuiteContext, plan: CheckPlan, examiners: readonly Examiner[]): Promise<void> {
  const { name, weightBytes } = plan.model;
  if (!plan.judgesAll || examiners.length === 0 || context.signal?.aborted) return;
  if (weightBytes > MAX_BYTES_WHOLE[context.level]) {
    const way = weightBytes <= MAX_BYTES_WHOLE.full ? '; --level full also runs it whole' : '';
    context.notes.push({ kind: 'info', name, text: `it was run a layer at a time${way}` });
    return;
  }
  context.progress?.(`${name}: the whole model`);
  await Promise.all(examiners.map((examiner) => examiner.examineWhole()));
}

/** The layer check of one model on every backend of the run. It gives the backends whose own kernels ran. */
export async function checkBackends(context: SuiteContext, check: BackendCheck): Promise<string[]> {
  const { plan } = check;
  const { sessions, absent } = context;
  const model = plan.model.name;
  const opened = await Promise.all(sessions.map((session) => open(session, plan, context)));
  const lanes = opened.map((subject) => (subject instanceof Tally ? subject : new Examiner(subject, plan)));
  const examiners = lanes.filter((lane) => lane instanceof Examiner);
  await checkParts(plan, examiners, context);
  await checkWhole(context, plan, examiners);

  const report = (tally: Tally, backend: string, source: string, place: number): void => {
    const flags = { backend: source, fill: check.fill };
    const recorder = new Recorder(context, { suite: 'model', backend, model: check.argument, flags });
    publish(recorder, tally, { model, repeat: recorder.repeat(check.flags), order: [check.order, place] });
  };
  for (const [place, session] of sessions.entries()) {
    const [subject, lane] = [opened[place], lanes[place]];
    report(lane instanceof Tally ? lane : lane.tally, session.info.name, session.backend.source, place);
    if (subject instanceof BackendSubject) context.notes.push(...fillNotes(session, subject, model));
  }
  for (const [place, { name, source, absent: reason = '' }] of absent.entries()) {
    report(unjudged(plan, reason), name, source, sessions.length + place);
  }
  context.notes.push(...examiners.flatMap((examiner) => nearTieNotes(examiner, check)));
  return opened.flatMap((subject) =>
    subject instanceof BackendSubject && subject.opsUsed().own.length > 0 ? subject.name : [],
  );
}
