import type { ContractCheck } from './check.ts';
import type { Driver } from './driver.ts';

const PROMPT_TOKENS = 6;
const WARM_UP_TOKENS = 2;

/** The positions that a warm sequence holds. */
export const WARM_LENGTH = PROMPT_TOKENS + WARM_UP_TOKENS;

/** Runs a prompt and the tokens that may still set things up, and gives the next token. */
export async function warmUp(check: ContractCheck, sequence: Driver): Promise<number> {
  const [first, ...prompt] = check.tokens('prompt', PROMPT_TOKENS + 1);
  await sequence.prefill(prompt);
  return sequence.generate(first, WARM_UP_TOKENS);
}
