import { inspect } from 'node:util';
import { UsageError } from '@opdiff/harness/errors';
import type { Shard } from '@opdiff/harness/report';
import { unknownName } from '@opdiff/harness/suggest';
import type { CaseOptions } from './options.ts';

type Rule = readonly [mustBe: string, holds: (value: unknown) => boolean];
export type Rules<Options> = { readonly [Name in keyof Options]-?: Rule };

function isWhole(value: unknown, least: number, most = 2 ** 32 - 1): boolean {
  return typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most;
}

/** An empty list would mean "all" to the suite, and "none" to its reader. */
function isNames(value: unknown): boolean {
  return Array.isArray(value) && value.length > 0 && value.every((name) => typeof name === 'string');
}

function isShard(value: unknown): boolean {
  const { index, count } = (value ?? {}) as Shard;
  return isWhole(count, 1) && isWhole(index, 1, count);
}

const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];
const MILLISECONDS: Rule = ['a whole number of milliseconds, 1 or more', (value) => isWhole(value, 1, 2 ** 31 - 1)];

export const CASE_RULES: Rules<CaseOptions> = {
  ops: ['a list of one or more op names', isNames],
  cases: ['a list of one or more case ids, or a whole number', (value) => isNames(value) || isWhole(value, 0)],
  specs: ['a list of op specs or module paths', Array.isArray],
  seed: ['a whole number from 0 to 2³² − 1', (value) => isWhole(value, 0)],
  level: ["'default' or 'full'", (value) => value === 'default' || value === 'full'],
  shard: ['{ index, count }, with index from 1 to count', isShard],
  timeout: MILLISECONDS,
  startupTimeout: MILLISECONDS,
  require: FLAG,
  browser: FLAG,
  deterministic: FLAG,
  saveFailures: ['the path of a folder', (value) => typeof value === 'string' && value !== ''],
};

/** For callers without types: a misspelt option must not be ignored. */
export function checkOptions(options: unknown, rules: Readonly<Record<string, Rule>>, caller: string): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new UsageError(`the options of ${caller} must be an object, not ${inspect(options)}`);
  }
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name)) throw unknownName('option', name, Object.keys(rules), `of ${caller}`);
    const [mustBe, holds] = rules[name];
    if (value === undefined || holds(value)) continue;
    throw new UsageError(`${name} in ${caller} must be ${mustBe}, not ${inspect(value, { depth: 1 })}`);
  }
}
