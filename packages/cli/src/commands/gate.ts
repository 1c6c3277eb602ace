import type { Config } from '@opdiff/core/api/config';
import type { Narrowing } from '@opdiff/core/suites/gate';
import type { GateOutcome } from '@opdiff/core/suites/gatekeeper';
import type { Command } from 'commander';
import { addGatingOptions, type GatingFlags, projectInputs, publishGate } from '../gating.ts';
import { addSuiteOptions, type SuiteFlags } from '../options.ts';
import { oneOf, repeatable } from '../parsers.ts';
import { collectReport } from '../suite-command.ts';

type Suites = NonNullable<Config['suites']>;

type GateFlags = SuiteFlags & GatingFlags & Narrowing;

const suiteName = oneOf<Suites[number]>('suite', ['op', 'model', 'contract']);

async function judge(ops: readonly string[], flags: GateFlags): Promise<GateOutcome> {
  const [{ loadProject }, { Gatekeeper }, { gateSuite, scopeOf }] = await Promise.all([
    import('@opdiff/core/load/project'),
    import('@opdiff/core/suites/gatekeeper'),
    import('@opdiff/core/suites/gate'),
  ]);
  const project = await loadProject({ ...flags, startsBackends: flags.backend === undefined });
  const gatekeeper = await Gatekeeper.open(project, flags);
  const narrowing = { ...flags, ops: ops.length > 0 ? ops : undefined };
  const { backends: backend, require, level, seed, timeout, browser, fill, opModules: opModule } = project.config;
  const settings = { backend, require, level, seed, timeout, browser, fill, opModule, ...flags };
  const files = { models: flags.checkpoint ?? project.config.checkpoints, inputs: projectInputs(project, flags) };
  const report = await collectReport({ ...settings, ...files }, () =>
    gateSuite(project, narrowing, gatekeeper, settings.fill),
  );
  return gatekeeper.judge({ ...report, scope: scopeOf(project, narrowing) });
}

export function register(program: Command): void {
  const command = program
    .command('gate')
    .description('run ops, models and contracts as the config says, and fail only on what has got worse')
    .argument('[op...]', 'run only these ops')
    .option('--suite <suite>', 'run only op, model or contract; repeatable', (text, earlier: Suites | undefined) => [
      ...(earlier ?? []),
      suiteName(text),
    ])
    .option('--checkpoint <path>', 'a checkpoint or preset, for models and contracts; repeatable', repeatable)
    .option('--fill', 'in models and contracts, take the ops that a backend lacks from the built-in one');
  addSuiteOptions(addGatingOptions(command)).action((ops: string[], flags: GateFlags) =>
    publishGate(flags, () => judge(ops, flags)),
  );
}
