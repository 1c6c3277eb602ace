import { DeviceLost, messageOf } from '@opdiff/harness/errors';
import type { ContractCheck } from '../check.ts';
import { Breach, type Driver } from '../driver.ts';

const CAPACITY = 10;
const NAMES_THE_CAUSE = /full|capacity|context|cache|too long/i;

/** A prompt and then steps. Call `0` is the prompt. */
class Script {
  readonly calls: number;
  /** What each call gives in a sequence that is alone. */
  readonly alone: Float32Array[] = [];
  private readonly prompt: readonly number[];
  private readonly steps: readonly number[];

  constructor(tokens: readonly number[], promptLength: number) {
    this.prompt = tokens.slice(0, promptLength);
    this.steps = tokens.slice(promptLength);
    this.calls = 1 + this.steps.length;
  }

  run(sequence: Driver, call: number): Promise<Float32Array> {
    return call === 0 ? sequence.prefill(this.prompt) : sequence.step(this.steps[call - 1]);
  }

  async learn(check: ContractCheck): Promise<this> {
    const sequence = (await check.newSequence()).need('prefill', 'step');
    for (let call = 0; call < this.calls; call++) this.alone.push(await this.run(sequence, call));
    await sequence.dispose();
    return this;
  }

  async expect(check: ContractCheck, claim: string, sequence: Driver, call: number): Promise<void> {
    const when = call === 0 ? 'the prompt' : `step ${call}`;
    check.expectSame(`${claim}, at ${when}`, await this.run(sequence, call), this.alone[call]);
  }
}

async function expectFull(
  check: ContractCheck,
  sequence: Driver,
  what: string,
  overflow: () => Promise<unknown>,
): Promise<void> {
  const [length, before] = [sequence.raw.length, await sequence.readState()];
  const refusal = await overflow().then(
    () => new Breach('no error'),
    (error: unknown) => error,
  );
  if (refusal instanceof DeviceLost) throw refusal;
  if (refusal instanceof Breach) throw new Breach(`${what} past the capacity of ${CAPACITY} raised no error`);
  if (!NAMES_THE_CAUSE.test(messageOf(refusal))) {
    throw new Breach(
      `the error for ${what} past the capacity does not say that the cache is full: ${messageOf(refusal)}`,
    );
  }
  check.expectLength(sequence, length as number, `after ${what} was refused`);
  for (const [name, values] of Object.entries((await sequence.readState()) ?? {})) {
    check.expectSame(`${what} was refused, yet changed the state`, values, before?.[name] ?? new Float32Array(), name);
  }
}

/** `sequence` has all of the script but its last step behind it, and so has room for one more position. */
async function checkFullCache(check: ContractCheck, sequence: Driver, script: Script): Promise<void> {
  const extra = check.tokens('extra', 2);
  await expectFull(check, sequence, 'a prefill', () => sequence.prefill(extra));
  await script.expect(check, 'a refused prefill has changed the state', sequence, script.calls - 1);
  await expectFull(check, sequence, 'a step', () => sequence.step(extra[0]));
  if (sequence.has('greedy')) await expectFull(check, sequence, 'a greedy step', () => sequence.greedy(extra[0]));
}

/** Sequences share nothing, a reset one is like a new one, and a full one says so and stays as it was. */
export async function state(check: ContractCheck): Promise<void> {
  await check.load(CAPACITY);
  const long = await new Script(check.tokens('long', CAPACITY), 5).learn(check);
  const short = await new Script(check.tokens('short', 7), 3).learn(check);
  const [first, second] = [await check.newSequence(), await check.newSequence()];
  const interleaved = 'an interleaved sequence differs from the same one alone';
  for (let call = 0; call < short.calls; call++) {
    await long.expect(check, interleaved, first, call);
    await short.expect(check, interleaved, second, call);
  }
  await checkFullCache(check, first, long);

  if (!first.has('reset')) return check.omit('reset', "the engine's sequence has no reset()");
  await first.raw.reset?.();
  check.expectLength(first, 0, 'after reset()');
  for (let call = 0; call < short.calls; call++) {
    await short.expect(check, 'a reset sequence differs from a new one', first, call);
  }
}
