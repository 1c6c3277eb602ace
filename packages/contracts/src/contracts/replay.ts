import { DeviceLost, messageOf } from '@opdiff/harness/errors';
import type { ContractCheck } from '../check.ts';
import { Breach, firstDifference } from '../driver.ts';
import { checkPagedCapture } from './paged.ts';

/** The replays cross position 32, where a tile of attention ends. */
const PROMPT_TOKENS = 28;
/** The first step may capture. The last comes after the weights are released. */
const STEPS = 8;

function expectEqualSteps(
  check: ContractCheck,
  replayed: readonly Float32Array[],
  direct: readonly Float32Array[],
): void {
  for (const [index, logits] of replayed.entries()) {
    const position = PROMPT_TOKENS + index;
    check.expectSame(`at position ${position} the captured step differs from the direct one`, logits, direct[index]);
    if (index > 0 && firstDifference('logits', logits, replayed[index - 1]) === undefined) {
      throw new Breach(`positions ${position - 1} and ${position} have other tokens, yet the same logits`);
    }
  }
}

/** A captured step is the direct step at every position, is never captured again, and keeps its weights alive. */
export async function replay(check: ContractCheck): Promise<void> {
  await check.load(PROMPT_TOKENS + STEPS);
  const captured = (await check.newSequence()).need('prefill', 'step', 'directStep');
  const uncaptured = await check.newSequence();
  const prompt = check.tokens('prompt', PROMPT_TOKENS);
  const tokens = check.tokens('steps', STEPS);
  await uncaptured.prefill(prompt);
  const direct = await uncaptured.steps(tokens, 'directStep');
  // Its own capture must not be what keeps the weights alive.
  await uncaptured.dispose();

  await captured.prefill(prompt);
  const first = await captured.step(tokens[0]);
  const usage = await check.subject.meter.measure(() => captured.steps(tokens.slice(1, -1)));
  // A user's kernels are called afresh on each run, and what they create then is no new capture.
  const recapture = check.model.userCalls ? {} : { bind_groups: { most: 0 }, allocations: { most: 0 } };
  check.account(usage, { pipelines: { most: 0 }, ...recapture });
  expectEqualSteps(check, [first, ...usage.result], direct);
  await checkPagedCapture(check);

  if (check.model.releaseWeights === undefined) return check.omit('weights', 'the engine has no releaseWeights()');
  await check.model.releaseWeights();
  const claim = 'the capture has not kept its weights alive';
  const last = await captured.step(tokens[STEPS - 1]).catch((error) => {
    throw error instanceof DeviceLost ? error : new Breach(`${claim}: ${messageOf(error)}`);
  });
  check.expectSame(claim, last, direct[STEPS - 1]);
}
