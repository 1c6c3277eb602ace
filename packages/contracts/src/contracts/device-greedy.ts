import { formatValue } from '@opdiff/harness/compare';
import { readbackBytes } from '../budgets.ts';
import type { ContractCheck } from '../check.ts';
import { Breach, type Driver } from '../driver.ts';

const PROMPT_TOKENS = 6;
const STEPS = 32;

interface Step {
  readonly input: number;
  readonly choice: number;
}

function argmax(logits: Float32Array): number {
  return logits.reduce((best, logit, index) => (logit > logits[best] ? index : best), 0);
}

/** Each choice is the next input. A model that repeats itself would prove little, so there a seeded token goes in. */
async function chooseOnDevice(sequence: Driver, seeded: readonly number[]): Promise<Step[]> {
  const steps: Step[] = [];
  for (const fresh of seeded) {
    const last = steps.at(-1);
    const input = last === undefined || steps.some((step) => step.input === last.choice) ? fresh : last.choice;
    steps.push({ input, choice: await sequence.greedy(input) });
  }
  return steps;
}

/** The device chooses the token that the host would, and downloads no logits to do so. */
export async function deviceGreedy(check: ContractCheck): Promise<void> {
  const { meter, metered } = check.subject;
  await check.load(PROMPT_TOKENS + STEPS);
  const onDevice = (await check.newSequence()).need('prefill', 'step', 'greedy');
  const onHost = await check.newSequence();
  const prompt = check.tokens('prompt', PROMPT_TOKENS);
  await onDevice.prefill(prompt);
  await onHost.prefill(prompt);
  const usage = await meter.measure(() => chooseOnDevice(onDevice, check.tokens('steps', STEPS)));
  check.account(usage, { readback_bytes: readbackBytes(STEPS * Int32Array.BYTES_PER_ELEMENT, metered) });
  for (const [index, { input, choice }] of usage.result.entries()) {
    const logits = await onHost.step(input);
    const best = argmax(logits);
    // Of equal logits, any is right.
    if (logits[choice] === logits[best]) continue;
    const describe = (token: number): string => `${token} (logit ${formatValue(logits[token], 6)})`;
    throw new Breach(`at step ${index + 1} greedy() chose ${describe(choice)}, and the argmax is ${describe(best)}`);
  }
}
