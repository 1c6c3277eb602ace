/** The ops of an `exec:` client that has references of its own to trace. */
import { createHash } from 'node:crypto';
import { BlockingClient } from '@opdiff/backends/exec/blocking-client';
import { bytesIn } from '@opdiff/backends/exec/kernel';
import { makeCase } from '@opdiff/harness/case';
import { messageOf, UsageError } from '@opdiff/harness/errors';
import type { SentFormula } from '@opdiff/harness/formula/from-steps';
import { type AskFormula, TracedSpec } from '@opdiff/harness/formula/traced-spec';
import { erased, type OpSpec } from '@opdiff/harness/op-spec';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import { drawCase } from '@opdiff/harness/trial/draw';
import { builtFile } from '../built-files.ts';
import { markedIfBuiltIn } from './own-specs.ts';
import { differentReferences, ORIGINS } from './same-reference.ts';

/** A row that a drawn mask hides wholly is rarer than this. A root of drawn numbers is not. */
const MAX_SHARE_UNDEFINED = 1 / 4;

function askerOf(client: BlockingClient, op: string): AskFormula {
  return (sizes, inputs = []) => {
    const { header, payloads } = client.ask({ header: { type: 'formula', op, sizes }, payloads: inputs.map(bytesIn) });
    return { ...header, payloads: payloads.map(({ buffer }) => new Float64Array(buffer)) };
  };
}

/** A reply without what depends on the client's file, or on the constants that it has already sent. */
function stepsIn(reply: object): string {
  return JSON.stringify(reply, (key, value) =>
    ['payload', 'payloads', 'key'].includes(key) ? undefined : key === 'impossible' || value,
  );
}

/** References that agree at the default sizes may differ at others, so each client is asked for each formula. */
function askerOfAll(op: string, clients: ReadonlyMap<string, AskFormula>): AskFormula {
  return (sizes, inputs) => {
    const [[source, ask], ...others] = clients;
    const reply = ask(sizes, inputs);
    const other = others.find(([, askOther]) => inputs === undefined && stepsIn(askOther(sizes)) !== stepsIn(reply));
    if (other !== undefined) throw differentReferences(op, [source, other[0]]);
    return reply;
  };
}

function digestOf(described: object, replies: readonly object[]): string {
  const hash = createHash('sha256').update(JSON.stringify(described));
  for (const reply of replies) {
    hash.update(stepsIn(reply));
    for (const constant of (reply as SentFormula).payloads) hash.update(constant);
  }
  return hash.digest('hex');
}

function tryDefaultCase(spec: OpSpec): void {
  const drawn = drawCase(makeCase(spec, {}), 0);
  for (const [name, { value }] of Object.entries(drawn.expected(drawn.arithmetic(FULL_PRECISION, false)))) {
    if (value.filter(Number.isNaN).length <= MAX_SHARE_UNDEFINED * value.length) continue;
    throw new Error(
      `${name} holds NaN in ${drawn.id}. Confine what goes into a root or a logarithm: Input("rows", "cols", range=(0, math.inf))`,
    );
  }
}

export async function tracedSpec(client: BlockingClient, source: string, op: string): Promise<OpSpec> {
  try {
    const { header: described } = await client.askAsync({ header: { type: 'formula', op } });
    const clients = new Map([[source, askerOf(client, op)]]);
    const ask = askerOfAll(op, clients);
    let firstReplies: object[] | undefined = [];
    const spec = erased(
      new TracedSpec(op, described, (sizes, inputs) => {
        const reply = ask(sizes, inputs);
        if (inputs === undefined) firstReplies?.push(reply);
        return reply;
      }),
    );
    tryDefaultCase(spec);
    const hasConstants = firstReplies.some((reply) => (reply as SentFormula).payloads.length > 0);
    ORIGINS.set(spec, { clients, digest: digestOf(described, firstReplies), hasConstants });
    firstReplies = undefined;
    return markedIfBuiltIn(spec);
  } catch (error) {
    throw new UsageError(`${op} of ${source}: ${messageOf(error)}`, { cause: error });
  }
}

function clientOf(source: string): BlockingClient {
  return new BlockingClient(source, builtFile('client-thread.js'), builtFile('../clients/python'));
}

/** The kernels run in another process than the trace, so a constant that is drawn at each start would fail a right one. */
async function checkConstantsRepeat(source: string, specs: readonly OpSpec[]): Promise<void> {
  if (specs.length === 0) return;
  const client = clientOf(source);
  try {
    for (const spec of specs) {
      const again = await tracedSpec(client, source, spec.name);
      if (ORIGINS.get(again)?.digest === ORIGINS.get(spec)?.digest) continue;
      throw new UsageError(
        `${spec.name} of ${source}: the reference uses a tensor that is not an input, and that differs from one start of the file to the next. Call torch.manual_seed(0) before it is made, or make it an input. If it is a module's weight, the module itself can be the reference`,
      );
    }
  } finally {
    client.close();
  }
}

export async function tracedSpecs(source: string): Promise<OpSpec[]> {
  const client = clientOf(source);
  const { ops = {} } = (await client.askAsync({ header: { type: 'hello' } })).header;
  const traced = Object.entries(ops as object).filter(([, kernels]) => [kernels].flat().some((each) => each?.traced));
  const specs: OpSpec[] = [];
  for (const [op] of traced) specs.push(await tracedSpec(client, source, op));
  await checkConstantsRepeat(
    source,
    specs.filter((spec) => ORIGINS.get(spec)?.hasConstants),
  );
  return specs;
}
