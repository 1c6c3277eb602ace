/** The ops of an `exec:` client that has references of its own to trace. */
import { createHash } from 'node:crypto';
import { BlockingClient } from '@opdiff/backends/exec/blocking-client';
import { bytesIn } from '@opdiff/backends/exec/kernel';
import { completeParams, makeCase } from '@opdiff/harness/case';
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
  const drawn = drawCase(makeCase(spec, completeParams(spec, {})), 0);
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
      new TracedSpec(op, (sizes, inputs) => {
        if (sizes === undefined) return described;
        const reply = ask(sizes, inputs);
        if (inputs === undefined) firstReplies?.push(reply);
        return reply;
      }),
    );
    tryDefaultCase(spec);
    ORIGINS.set(spec, { clients, digest: digestOf(described, firstReplies) });
    firstReplies = undefined;
    return markedIfBuiltIn(spec);
  } catch (error) {
    throw new UsageError(`${op} of ${source}: ${messageOf(error)}`, { cause: error });
  }
}

export async function tracedSpecs(source: string): Promise<OpSpec[]> {
  const client = new BlockingClient(source, builtFile('client-thread.js'), builtFile('../clients/python'));
  const { ops = {} } = (await client.askAsync({ header: { type: 'hello' } })).header;
  const traced = Object.entries(ops as object).filter(([, kernels]) => [kernels].flat().some((each) => each?.traced));
  const specs: OpSpec[] = [];
  for (const [op] of traced) specs.push(await tracedSpec(client, source, op));
  return specs;
}
