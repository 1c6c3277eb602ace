import { UsageError } from '@opdiff/harness/errors';
import { LEVELS, type Shard } from '@opdiff/harness/report';
import {
  ANYTHING,
  FLAG,
  fields,
  listOf,
  needed,
  oneOf,
  type Rule,
  type Rules,
  TEXT,
  validate,
  wholeNumber,
} from '@opdiff/harness/validate';
import type { CaseOptions } from './options.ts';

const MILLISECONDS = wholeNumber(1, 2 ** 31 - 1);
const CASE_IDS = listOf(TEXT, 'a list of one or more case ids, or a whole number');

const shard: Rule = (value, place) => {
  fields({ index: needed(wholeNumber(1)), count: needed(wholeNumber(1)) })(value, place);
  if ((value as Shard).index > (value as Shard).count) throw place.error('needs an index from 1 to count');
};

const CASE_RULES: Rules<CaseOptions> = {
  // An empty list would mean "all" to the suite, and "none" to its reader.
  ops: listOf(TEXT, 'a list of one or more op names'),
  kernel: TEXT,
  cases: (value, place) => (typeof value === 'number' ? wholeNumber(0) : CASE_IDS)(value, place),
  from: TEXT,
  wType: TEXT,
  promptLength: wholeNumber(1, 2 ** 20),
  specs: listOf(ANYTHING, 'a list of op specs or module paths', 0),
  seed: wholeNumber(0),
  level: oneOf(LEVELS),
  shard,
  timeout: MILLISECONDS,
  startupTimeout: MILLISECONDS,
  require: FLAG,
  browser: FLAG,
  sanitize: FLAG,
  deterministic: FLAG,
  saveFailures: TEXT,
};

/** For callers without types: a misspelt option must not be ignored. */
export function checkOptions(options: unknown, caller: string, more: Rules = {}): void {
  validate(options, fields({ ...CASE_RULES, ...more }, { noun: 'option' }), `the options of ${caller}`);
  const { from, cases, wType, promptLength } = options as CaseOptions;
  if (from !== undefined && cases !== undefined) throw new UsageError(`give ${caller} either from or cases, not both`);
  if (from === undefined && (wType ?? promptLength) !== undefined) {
    throw new UsageError(`wType and promptLength are for a model: give ${caller} a checkpoint or a preset as from`);
  }
}
