import { Command } from 'commander';
import manifest from '../../../package.json' with { type: 'json' };
import * as bench from './commands/bench.ts';
import * as contracts from './commands/contracts.ts';
import * as doctor from './commands/doctor.ts';
import * as gate from './commands/gate.ts';
import * as init from './commands/init.ts';
import * as list from './commands/list.ts';
import * as model from './commands/model.ts';
import * as mutants from './commands/mutants.ts';
import * as report from './commands/report.ts';
import * as run from './commands/run.ts';

/** Each imports its heavy code inside its action, so that no command pays for another. */
const COMMANDS = [run, model, contracts, gate, report, list, doctor, init, mutants, bench];

const EXIT_STATUSES = `
Exit status:
  0  all passed
  1  a case failed, crashed or hung
  2  bad usage, a bad input file, or output that could not be written
  3  something went unchecked: a backend is broken, or required and absent, or a kernel got no verdict`;

export function createProgram(): Command {
  const program = new Command('opdiff')
    .description(manifest.description)
    .version(manifest.version)
    .addHelpText('after', EXIT_STATUSES)
    .exitOverride();
  for (const command of COMMANDS) command.register(program);
  return program;
}
