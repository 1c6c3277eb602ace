import { DeviceLost, messageOf } from '@opdiff/harness/errors';
import { Unsupported } from '@opdiff/harness/program/select-kernel';
import { Breach, firstDifference } from '../driver.ts';
import type { Trial } from '../trial.ts';
import { checkPagedCapture } from './paged.ts';

/** The replays cross position 32, where a tile of attention ends. */
const PROMPT_TOKENS = 28;
/** The first step may capture. The last comes after the weights are released. */
const STEPS = 8;

function expectEqualSteps(trial: Trial, replayed: readonly Float32Array[], direct: readonly Float32Array[]): void {
  for (const [index, logits] of replayed.entries()) {
    const position = PROMPT_TOKENS + index;
    trial.expectSame(`at position ${position} the captured step differs from the direct one`, logits, direct[index]);
    if (index > 0 && firstDifference('logits', logits, replayed[index - 1]) === undefined) {
      throw new Breach(`positions ${position - 1} and ${position} have other tokens, yet the same logits`);
    }
  }
}

async function checkPaging(trial: Trial): Promise<void> {
  try {
    await checkPagedCapture(trial);
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    trial.omit('paged', error.message);
  }
}

/** A captured step is the direct step at every position, is never captured again, and keeps its weights alive. */
export async function replay(trial: Trial): Promise<void> {
  await trial.load(PROMPT_TOKENS + STEPS);
  const captured = (await trial.newSequence()).need('prefill', 'step', 'directStep');
  const uncaptured = await trial.newSequence();
  const prompt = trial.tokens('prompt', PROMPT_TOKENS);
  const tokens = trial.tokens('steps', STEPS);
  await uncaptured.prefill(prompt);
  const direct = await uncaptured.steps(tokens, 'directStep');
  // Its own capture must not be what keeps the weights alive.
  await uncaptured.dispose();

  await captured.prefill(prompt);
  const first = await captured.step(tokens[0]);
  const usage = await trial.subject.meter.measure(() => captured.steps(tokens.slice(1, -1)));
  // A user's kernels are called afresh on each run, and what they create then is no new capture.
  const recapture = trial.model.userCalls ? {} : { bind_groups: { most: 0 }, allocations: { most: 0 } };
  trial.account(usage, { pipelines: { most: 0 }, ...recapture });
  expectEqualSteps(trial, [first, ...usage.result], direct);
  await checkPaging(trial);

  if (trial.model.releaseWeights === undefined) return trial.omit('weights', 'the engine has no releaseWeights()');
  await trial.model.releaseWeights();
  const claim = 'the capture has not kept its weights alive';
  const last = await captured.step(tokens[STEPS - 1]).catch((error) => {
    throw error instanceof DeviceLost ? error : new Breach(`${claim}: ${messageOf(error)}`);
  });
  trial.expectSame(claim, last, direct[STEPS - 1]);
}
