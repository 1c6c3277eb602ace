import { LEVELS, type Level, type Shard } from '@opdiff/core/commands/front';
import type { CommandFiles } from '@opdiff/core/commands/reporting';
import type { Command } from 'commander';
import { addAdapterOptions } from './adapter-flags.ts';
import { milliseconds, oneOf, repeatable, seed, shard } from './parsers.ts';

export interface BackendFlags {
  readonly backend?: readonly string[];
  readonly opModule?: readonly string[];
  readonly browser?: boolean;
  readonly sanitize?: boolean;
  readonly startupTimeout?: number;
  readonly verbose?: boolean;
  /** A list names the backends that are required. */
  readonly require?: boolean | readonly string[];
  /** Only commands that run whole programs offer it. */
  readonly fill?: boolean;
  /** Those of `backend` that are engines. Only contracts have any. */
  readonly engine?: readonly string[];
}

/** A flag that was not given is `undefined`, so that a config can stand in for it. */
export interface SuiteFlags extends BackendFlags, CommandFiles {
  readonly seed?: number | 'random';
  readonly level?: Level;
  readonly timeout?: number;
  readonly shard?: Shard;
}

/** How a command that starts no backend learns of users' ops. */
export function addOwnOpOptions(command: Command): Command {
  return command
    .option('--op-module <path>', 'a module that exports op specs of your own; repeatable', repeatable)
    .option('--backend <path>', 'a backend module that brings op specs of your own; repeatable', repeatable)
    .option(
      '--config <file>',
      'the config that names such modules (default: opdiff.config.ts or .json, if there is one)',
    );
}

/** The flags of the commands that end in the gate's verdict. */
export function addGatingOptions(command: Command): Command {
  return command
    .option('--config <file>', 'the config (default: opdiff.config.ts or .json, if there is one)')
    .option('--expectations <file>', 'the known failures and coverage (default: opdiff.expectations.json)')
    .option('--update', 'rewrite the expectations so that this run meets them');
}

/** With both flags, commander leaves the value `undefined` until one is given. */
export function addSanitizeOptions(command: Command): Command {
  return command
    .option('--sanitize', 'check the built-in webgpu kernels for races too, as those of modules are')
    .option('--no-sanitize', 'do not check WebGPU kernels for races');
}

export function addReportOptions(command: Command): Command {
  return command
    .option('--json <file>', 'write the report as JSON')
    .option('--junit <file>', 'write the report as JUnit XML')
    .option('--markdown <file>', 'write the report as Markdown')
    .option('--html <file>', 'write the report as one HTML page');
}

export function addBackendOptions(command: Command): Command {
  return addAdapterOptions(command)
    .option(
      '--backend <backend>',
      'cpu, webgpu, webgl, the path of a module, or exec:COMMAND; repeatable (default: the three built in)',
      repeatable,
    )
    .option('--op-module <path>', 'a module that exports op specs of your own; repeatable', repeatable)
    .option('--require', 'a backend that cannot start is an error, not a skip (also OPDIFF_REQUIRE=1)')
    .option('--browser', 'run webgpu and modules in Chromium instead of Node')
    .option('--startup-timeout <ms>', 'the time that a backend has to start (default: 30000)', milliseconds)
    .option('--verbose', 'show all that backends print');
}

/** The flags that decide which inputs a suite draws. */
export function addPlanOptions(command: Command): Command {
  return command
    .option('--seed <n>', 'the seed of all inputs, or "random" (default: 0)', seed)
    .option(
      '--level <level>',
      '"quick" for small cases only, "default", or "full" for more and larger ones',
      oneOf('level', LEVELS),
    )
    .option('--shard <i/n>', 'run only part i of n, from 1', shard);
}

/** The flags of every command that runs a suite on backends. */
export function addSuiteOptions(command: Command): Command {
  addPlanOptions(addBackendOptions(command)).option(
    '--timeout <ms>',
    'the time for one case (default: it grows with the case)',
    milliseconds,
  );
  return addReportOptions(command);
}

export function requiredBackends({ require }: BackendFlags): BackendFlags['require'] {
  return process.env.OPDIFF_REQUIRE === '1' || require;
}
