import type { Prompt } from '@opdiff/engine/prompt';
import { judgeSpan } from '@opdiff/harness/program/judge';
import { type ComputedTensor, judgeAgreement } from '../agreement.ts';
import { type Budget, readbackBytes } from '../budgets.ts';
import type { ContractCheck } from '../check.ts';
import type { Driver } from '../driver.ts';

const FRAME_COUNT = 8;
const CAPACITY = 16;
/** Every WebGL2 texture may be this high, so a row of logits up to this long is one rectangle. */
const TEXTURE_SIDE = 2048;

function run(sequence: Driver, prompt: Prompt): Promise<Float32Array> {
  return prompt instanceof Float32Array ? sequence.prefillFrames(prompt) : sequence.prefill(prompt);
}

/** The whole prompt, and each of its positions alone. */
function promptFor(check: ContractCheck, sequence: Driver): { whole: Prompt; singles: Prompt[] } {
  const { hidden } = check.model;
  if (hidden === undefined || !sequence.has('prefillFrames')) {
    check.omit('frames', 'the engine lacks prefillFrames() or hidden, so tokens were used in place of frames');
    const tokens = check.tokens('prompt', FRAME_COUNT);
    return { whole: tokens, singles: tokens.map((token) => [token]) };
  }
  const embeddings = check.floats('frames', FRAME_COUNT * hidden);
  const frameAt = (index: number): Prompt => embeddings.slice(index * hidden, (index + 1) * hidden);
  return { whole: embeddings, singles: Array.from({ length: FRAME_COUNT }, (_, index) => frameAt(index)) };
}

function oneReadback({ subject, model }: ContractCheck): Budget {
  const reason = 'WebGL reads rectangles, and these logits end inside a row of their texture';
  const mayTakeTwo = subject.metered === 'webgl' && model.vocab > TEXTURE_SIDE;
  return { most: 1, least: 1, allowance: mayTakeTwo ? { most: 2, reason } : undefined };
}

/** Without a reference, the engine's own logits for one position at a time are the best that there is. */
async function compareWithSingles(
  check: ContractCheck,
  logits: Float32Array,
  singles: readonly Prompt[],
): Promise<void> {
  check.omit('reference', 'the engine runs a model of its own: name a checkpoint to judge its logits');
  const sequence = await check.newSequence();
  let last = logits;
  for (const single of singles) last = await run(sequence, single);
  const way = (values: Float32Array): ComputedTensor => ({ values, estimate: async () => undefined });
  const verdict = await judgeAgreement('logits', way(logits), way(last), check.subject);
  check.record('logits', 'the whole prompt gives other logits than one position at a time', verdict);
}

/** Prefill from embedding frames reads back once: the full logits, which are right. */
export async function prefillReadback(check: ContractCheck): Promise<void> {
  const { meter, metered, reference } = check.subject;
  await check.load(CAPACITY);
  const sequence = await check.newSequence();
  const { whole, singles } = promptFor(check, sequence);
  const usage = await meter.measure(() => run(sequence, whole));
  const logits = usage.result;
  check.account(usage, { readbacks: oneReadback(check), readback_bytes: readbackBytes(logits.byteLength, metered) });
  check.expectLength(sequence, FRAME_COUNT, `after ${FRAME_COUNT} frames`);
  if (reference === undefined) return compareWithSingles(check, logits, singles);
  const [expected] = (await reference.expect([whole], CAPACITY)).logits;
  if (logits.length !== expected.center.data.length) {
    check.breaches.push(`there are ${logits.length} logits, and the model has ${expected.center.data.length} tokens`);
    return;
  }
  const verdict = judgeSpan('logits', { dtype: 'f32', shape: [logits.length], data: logits }, expected);
  check.record('logits', 'the logits are wrong', verdict);
}
