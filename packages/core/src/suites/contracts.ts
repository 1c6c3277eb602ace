import { resolve } from 'node:path';
import {
  type AllOverrides,
  CONTRACT_NAMES,
  type ContractName,
  checkOverrides,
  contractNamed,
} from '@opdiff/contracts/budgets';
import type { ContractOutcome } from '@opdiff/contracts/run';
import { TINY_PRESETS } from '@opdiff/engine/presets/configs';
import { FILLED_KERNEL } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import { findingOf, isFailure, Recorder } from '@opdiff/harness/recorder';
import type { Session } from '@opdiff/harness/session';
import { inShard, type SuiteContext } from '@opdiff/harness/suite';
import { groupsOf } from '@opdiff/reports/overview';
import { withTempFolder } from '../load/temp-folder.ts';
import { savePreset, withModel } from '../models/open.ts';
import type { ModelOptions } from '../models/options.ts';
import { type Target, tryContract } from './contract-session.ts';
import { noteIdleKernels } from './idle-kernels.ts';
import type { RunSuite } from './run.ts';

/** The case of an engine that is given no model. */
const OWN_MODEL = 'own-model';

interface ContractOptions extends Pick<ModelOptions, 'weightFormat' | 'fill'> {
  /** Checkpoints or presets. Default: the tiny presets, and for an engine its own model. */
  readonly models?: readonly string[];
  /** Default: all. */
  readonly contracts?: readonly string[];
  readonly budgets?: AllOverrides;
  /** Those of the run's backends, by source, that are users' engines. */
  readonly engines?: readonly string[];
}

/** A backend or an engine of the run. One that is absent has a reason in place of a session. */
interface Participant {
  readonly name: string;
  readonly source: string;
  readonly place: number;
  readonly isEngine: boolean;
  readonly session?: Session;
  readonly absent?: string;
}

/** The contracts of one model that fall to this shard. Without an argument, engines run their own model. */
interface ContractRound {
  readonly argument: string | undefined;
  readonly order: number;
  readonly names: readonly ContractName[];
  readonly participants: readonly Participant[];
}

function participantsOf({ sessions, absent }: SuiteContext, { engines = [] }: ContractOptions): Participant[] {
  const started = sessions.map((session) => ({ name: session.info.name, source: session.backend.source, session }));
  return [...started, ...absent].map((participant, place) => ({
    ...participant,
    place,
    isEngine: engines.includes(participant.source),
  }));
}

function roundsOf(context: SuiteContext, options: ContractOptions): ContractRound[] {
  const { models = [], contracts = CONTRACT_NAMES } = options;
  const participants = participantsOf(context, options);
  const chosen = CONTRACT_NAMES.filter((name) => contracts.includes(name));
  const rounds = (models.length > 0 ? models : [...TINY_PRESETS, undefined]).map((argument, order) => ({
    argument,
    order,
    names: chosen.filter((_, index) => inShard(order * chosen.length + index, context.shard)),
    participants: participants.filter(({ isEngine }) => models.length > 0 || isEngine === (argument === undefined)),
  }));
  return rounds.filter((round) => round.names.length > 0 && round.participants.length > 0);
}

/** One for each contract that a backend breaks, told through the first model that shows it. */
function addFindings({ results, findings }: SuiteContext): void {
  const ran = results.filter(({ suite, status }) => suite === 'contract' && status !== 'skip');
  for (const tries of groupsOf(ran, ({ name, backend }) => [name, backend])) {
    const groups = groupsOf(tries.filter(isFailure), ({ status }) => status);
    findings.push(...groups.map((failures) => findingOf(failures, tries.length)));
  }
}

/** A user's engine loads from files, so a preset is written out for as long as `use` lasts. */
function withTarget(
  { argument, participants }: ContractRound,
  options: ContractOptions,
  seed: number,
  use: (target: Target) => Promise<unknown>,
): Promise<unknown> {
  if (argument === undefined) return use({});
  return withModel(argument, options, seed, (model, path) => {
    if (!participants.some(({ isEngine }) => isEngine)) return use({ model });
    if (path !== undefined) return use({ model, checkpoint: resolve(path) });
    const preset = { model: argument, weightFormat: options.weightFormat, seed };
    return withTempFolder(async (folder) => use({ model, checkpoint: await savePreset(preset, folder) }));
  });
}

async function runContracts(context: SuiteContext, options: ContractOptions): Promise<void> {
  const { budgets, fill, weightFormat } = options;
  /** The backends whose own kernels have run. */
  const busy = new Set<string>();

  async function runOn(participant: Participant, round: ContractRound, target: Target): Promise<void> {
    const model = target.model?.name ?? OWN_MODEL;
    const chosen = participant.isEngine ? { engine: participant.source } : { backend: participant.source, fill };
    const tested = { suite: 'contract', backend: participant.name, model: round.argument } as const;
    for (const name of round.names) {
      context.progress?.(`${model}: ${name} on ${participant.name}`);
      const request = { name, seed: context.seed, overrides: budgets?.[name] };
      const outcome: ContractOutcome = participant.session
        ? await tryContract(participant.session, request, target, context.timeoutMs)
        : { status: 'skip', reason: participant.absent };
      if (context.signal?.aborted) return;
      const { allFilled, omissions = [], ...verdict } = outcome;
      if (verdict.status !== 'skip' && !allFilled) busy.add(participant.name);

      const recorder = new Recorder(context, { ...tested, flags: { contract: name, ...chosen } });
      const budget = Object.entries(request.overrides ?? {}).map(([counter, most]) => `${name}.${counter}=${most}`);
      const repeat = isFailure(verdict) ? recorder.repeat({ 'w-type': weightFormat, budget }) : undefined;
      const order = [round.order, participant.place, CONTRACT_NAMES.indexOf(name)];
      recorder.result(order, { name, case: model, ...verdict, repeat });
      for (const [index, { part, reason }] of omissions.entries()) {
        recorder.result([...order, index], { name: `${name}.${part}`, case: model, status: 'skip', reason });
      }
    }
  }

  for (const round of roundsOf(context, options)) {
    await withTarget(round, options, context.seed, (target) =>
      Promise.all(round.participants.map((participant) => runOn(participant, round, target))),
    );
  }
  addFindings(context);
  noteIdleKernels(context, 'contracts', busy);
  for (const { info } of context.sessions) {
    if (!info.kernels.some(({ name }) => name === FILLED_KERNEL)) continue;
    const text = 'in contracts, built-in kernels ran the calls that its own do not take: opdiff model lists them';
    context.notes.push({ kind: 'filled', backend: info.name, text });
  }
}

/** The contracts on the run's backends and engines. It rejects at once if a model, a name or a budget is bad. */
export async function contractSuite(options: ContractOptions): Promise<RunSuite> {
  const { models = [], contracts = [], budgets = {}, engines = [], weightFormat } = options;
  for (const name of contracts) contractNamed(name);
  checkOverrides(budgets);
  if (weightFormat !== undefined && models.length === 0 && engines.length > 0) {
    throw new UsageError('--w-type needs a preset: name one. Without it, an engine runs a model of its own');
  }
  const opened = models.length > 0 ? models : TINY_PRESETS.slice(0, 1);
  for (const argument of opened) await withModel(argument, options, 0, async () => {});
  return (context) => runContracts(context, options);
}
