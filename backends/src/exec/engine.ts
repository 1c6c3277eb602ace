import type { Device } from '@opdiff/harness/device';
import { isRecord } from '@opdiff/harness/file-text';
import { OPERAND_PRECISIONS } from '@opdiff/harness/precision';
import { type Fields, mustBe, needed, oneOf, type Rules } from '@opdiff/harness/validate';
import { createHostDevice } from '../host/device.ts';
import { type Frame, WireError } from '../remote/frame.ts';
import { Client, type ClientOptions } from './client.ts';
import { greet } from './hello.ts';
import { type Decoder, type MethodTable, remoteObject, wholeNumber } from './remote-object.ts';
import { commandOf } from './source.ts';

const HELLO_RULES: Rules = {
  precision: oneOf(OPERAND_PRECISIONS),
  methods: needed(
    mustBe(
      'a list with load, and counters if it has any',
      (methods) => Array.isArray(methods) && methods.includes('load'),
    ),
  ),
};
const F32_BYTES = Float32Array.BYTES_PER_ELEMENT;

/** The engine adapter, with the methods that the client has. */
export interface ClientEngine {
  readonly precision?: unknown;
  load(request: { readonly capacity: number; readonly checkpoint?: string }): unknown;
  counters(): unknown;
}

const nothing: Decoder = () => undefined;

function floatsIn(payload: Uint8Array): Float32Array {
  if (payload.length % F32_BYTES !== 0) throw new WireError(`${payload.length} bytes where f32 values belong`);
  return new Float32Array(payload.buffer);
}

function floats({ payloads }: Frame): Float32Array {
  if (payloads.length !== 1) throw new WireError(`${payloads.length} payloads, where the result needs one`);
  return floatsIn(payloads[0]);
}

function state({ header: { value: names }, payloads }: Frame): Record<string, Float32Array> {
  if (!Array.isArray(names) || names.length !== payloads.length) {
    throw new WireError('a reply to read_state whose "value" does not name each payload');
  }
  return Object.fromEntries(names.map((name, index) => [name, floatsIn(payloads[index])]));
}

function fieldsIn({ header: { value } }: Frame, method: string): Fields {
  if (!isRecord(value)) throw new WireError(`a reply to ${method} whose "value" is not an object`);
  return value;
}

function sequenceMethods(vocab: number): MethodTable {
  const logits: Decoder = (reply) => {
    const values = floats(reply);
    if (values.length !== vocab) throw new WireError(`${values.length} f32 for logits, where "vocab" is ${vocab}`);
    return values;
  };
  return {
    prefill: logits,
    prefillFrames: logits,
    step: logits,
    directStep: logits,
    greedy: ({ header }) => wholeNumber(header.value, 'the "value" of greedy'),
    readState: state,
    reset: nothing,
    dispose: nothing,
  };
}

function modelIn(client: Client, reply: Frame): object {
  const described = fieldsIn(reply, 'load');
  const vocab = wholeNumber(described.vocab, '"vocab"');
  const hidden = described.hidden === undefined ? undefined : wholeNumber(described.hidden, '"hidden"');
  const captureMethods = { replay: floats, direct: floats, readCache: floats, dispose: nothing };
  const model = remoteObject(client, described, {
    newSequence: (made) => remoteObject(client, fieldsIn(made, 'new_sequence'), sequenceMethods(vocab)),
    capturePaged: (made) => remoteObject(client, fieldsIn(made, 'capture_paged'), captureMethods),
    releaseWeights: nothing,
    dispose: nothing,
  });
  if (model.newSequence === undefined) throw new WireError('a model whose "methods" lack new_sequence');
  return { ...model, vocab, hidden };
}

function countersIn(reply: Frame, known: readonly string[]): Fields {
  const counters = fieldsIn(reply, 'counters');
  for (const [name, count] of Object.entries(counters)) {
    if (!known.includes(name)) throw new WireError(`the counter "${name}", which is none of ${known.join(', ')}`);
    wholeNumber(count, `the counter ${name}`);
  }
  return counters;
}

/** Starts the command of `exec:COMMAND` as an engine, which may report these counters, and a device without kernels. */
export async function startExecEngine(
  source: string,
  options: ClientOptions,
  counters: readonly string[],
): Promise<{ device: Device; engine: ClientEngine }> {
  const command = commandOf(source);
  const client = new Client(command, options);
  const { name = command, adapter = command, methods, precision } = await greet(client, 'engine', source, HELLO_RULES);
  const table: MethodTable = {
    load: (reply) => modelIn(client, reply),
    counters: (reply) => countersIn(reply, counters),
  };
  const remote: Partial<ClientEngine> = remoteObject(client, { handle: 0, methods }, table);
  const device = await createHostDevice({ name: String(name), ops: {}, teardown: () => client.close() });
  Object.assign(device.info, { adapter });
  const engine: ClientEngine = {
    precision,
    load: ({ capacity, checkpoint }) => remote.load?.({ capacity, checkpoint }),
    // No meter here can see the client's device, so what it does not count goes uncounted.
    counters: () => remote.counters?.() ?? {},
  };
  return { device, engine };
}
