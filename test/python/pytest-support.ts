import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { decodeXML } from 'entities';
import { ROOT, type RunOptions, runProgram, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';

export const CLIENT = join(ROOT, 'clients/python');

/** Runs pytest. Gives each test's outcome and message by its name. */
export async function runPytest(python: string, args: readonly string[], options: RunOptions) {
  const file = join(tempFolder(), 'junit.xml');
  const env = { PYTHONPATH: CLIENT, OPDIFF_BIN: undefined, OPDIFF_FLAGS: undefined, ...options.env };
  const outcome = await runProgram(python, ['-m', 'pytest', `--junitxml=${file}`, ...args], { ...options, env });
  if (!existsSync(file)) throw new Error(printed(outcome));
  const cases = /<testcase classname="[^"]+" name="([^"]*)"[^>]*>(?:<(failure|skipped|error)[^>]*>([^<]*))?/g;
  const outcomes: Record<string, [string, string]> = {};
  for (const [, name, kind = 'passed', text = ''] of readFileSync(file, 'utf8').matchAll(cases)) {
    outcomes[name] = [kind === 'failure' ? 'failed' : kind, decodeXML(text)];
  }
  return { ...outcome, outcomes };
}
