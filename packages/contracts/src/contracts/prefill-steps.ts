import type { Estimate } from '@opdiff/harness/program/estimate';
import { type ComputedTensor, judgeAgreement } from '../agreement.ts';
import type { ContractCheck } from '../check.ts';
import { Breach } from '../driver.ts';
import type { Expectation } from '../reference.ts';

/** They end on both sides of blocks of 4 and 8, and some are shorter than a convolution's memory. */
const CHUNKS = [5, 1, 9, 2, 2];
const PROMPT_TOKENS = CHUNKS.reduce((total, size) => total + size);
const CAPACITY = 24;

function cut(tokens: readonly number[], sizes: readonly number[]): number[][] {
  const rest = [...tokens];
  return sizes.map((size) => rest.splice(0, size));
}

/** Runs the prompt in these pieces and then one step, and gives the last two logits and the state, by name. */
async function follow(
  check: ContractCheck,
  sizes: readonly number[],
  stepwise = false,
): Promise<Map<string, ComputedTensor>> {
  const runs = cut(check.tokens('prompt', PROMPT_TOKENS + 1), [...sizes, 1]);
  const sequence = (await check.newSequence()).need('prefill', 'step');
  const logits: Float32Array[] = [];
  for (const [index, run] of runs.entries()) {
    const isStep = index === sizes.length || (stepwise && index > 0);
    logits.push(await (isStep ? sequence.step(run[0]) : sequence.prefill(run)));
  }
  check.expectLength(sequence, PROMPT_TOKENS + 1, `after ${PROMPT_TOKENS + 1} tokens in ${runs.length} calls`);
  const state = await sequence.readState();
  if (state === undefined)
    check.omit('state', "the engine's sequence has no readState(), so only logits were compared");
  await sequence.dispose();

  let expecting: Promise<Expectation> | undefined;
  const way = (values: Float32Array, pick: (expected: Expectation) => Estimate | undefined): ComputedTensor => ({
    values,
    async estimate() {
      expecting ??= check.subject.reference?.expect(runs, CAPACITY);
      const estimate = expecting && pick(await expecting);
      return estimate?.center.data.length === values.length ? estimate : undefined;
    },
  });
  const logitsOf = (run: number): ComputedTensor => way(logits[run], (expected) => expected.logits[run]);
  const ofState = Object.entries(state ?? {}).map(
    ([name, values]) => [name, way(values, (expected) => expected.state.get(name))] as const,
  );
  return new Map([['logits', logitsOf(sizes.length - 1)], ['next_logits', logitsOf(sizes.length)], ...ofState]);
}

/** A prompt gives the same logits and state at once, token by token, and in uneven chunks. */
export async function prefillSteps(check: ContractCheck): Promise<void> {
  await check.load(CAPACITY);
  const whole = await follow(check, [PROMPT_TOKENS]);
  const compare = async (claim: string, got: typeof whole): Promise<void> => {
    for (const [name, wanted] of whole) {
      const way = got.get(name);
      if (way === undefined) throw new Breach(`${claim}: ${name} is missing from the state`);
      check.record('bound', claim, await judgeAgreement(name, way, wanted, check.subject));
    }
  };
  await compare('token steps differ from one prefill', await follow(check, new Array(PROMPT_TOKENS).fill(1), true));
  await compare(`chunks of ${CHUNKS.join(', ')} differ from one prefill`, await follow(check, CHUNKS));
}
