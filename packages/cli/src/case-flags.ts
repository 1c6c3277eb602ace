// The flags with which `run` and `export` choose cases.
import { UsageError } from '@opdiff/core/commands/front';
import type { OpOptions } from '@opdiff/core/suites/ops';
import type { Command } from 'commander';
import { byteCount, repeatable, wholeNumber } from './parsers.ts';

const MAX_TOKENS = 2 ** 20;

export interface CaseFlags extends Pick<OpOptions, 'kernel' | 'from' | 'promptLength' | 'maxBytes'> {
  readonly wType?: string;
  readonly case?: readonly string[];
  readonly cases?: number;
}

export function addCaseOptions(command: Command): Command {
  return command
    .option('--kernel <name>', 'only the kernel of this name')
    .option('--case <id>', 'only this case, such as matvec:rows=3,cols=65; repeatable, in order', repeatable)
    .option('--cases <n>', 'the number of random cases for each op and kernel', wholeNumber(0, 10_000_000))
    .option('--from <model>', 'take the calls that a checkpoint or a preset makes, and list those not covered')
    .option('--w-type <format>', "with --from, the format of a preset's matrices, such as q4_k_m (default: f32)")
    .option('--prompt-length <n>', 'with --from, the tokens of the prefill (default: 35)', wholeNumber(1, MAX_TOKENS))
    .option('--max-bytes <size>', 'the limit on the operands of one case, such as 32G', byteCount);
}

export function caseOptionsOf(ops: readonly string[], flags: CaseFlags): OpOptions {
  const { kernel, from, wType, promptLength, maxBytes } = flags;
  if (from === undefined && (wType ?? promptLength) !== undefined) {
    const stray = wType === undefined ? 'prompt-length' : 'w-type';
    throw new UsageError(`--${stray} is for a model: add --from with a checkpoint or a preset`);
  }
  return {
    ops,
    kernel,
    cases: flags.case,
    randomCases: flags.cases,
    from,
    weightFormat: wType,
    promptLength,
    maxBytes,
  };
}
