import { operandsOf } from '@opdiff/harness/case';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { ResolvedOperand } from '@opdiff/harness/operand';
import type { HostArray, HostFunction } from '../host/kernel.ts';
import { type Frame, WireError } from '../remote/frame.ts';
import type { Client } from './client.ts';

/** An output of twice its size, as in f64, is still read, so that the error can name the tensor. */
const SLACK = { factor: 2, bytes: 2 ** 16 };

interface Payload {
  readonly name: string;
  readonly bytes: Uint8Array;
  readonly description: string;
}

export function bytesIn({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** Two operands share a buffer only under `in_place`, and then share a payload. */
function payloadIndex(array: HostArray, payloads: Uint8Array[]): number {
  const known = payloads.findIndex(({ buffer }) => buffer === array.buffer);
  return known === -1 ? payloads.push(bytesIn(array)) - 1 : known;
}

function payloadOf({ name, dtype, shape }: ResolvedOperand, array: HostArray): Payload {
  return { name, bytes: bytesIn(array), description: `${dtype} [${shape.join(', ')}]` };
}

function store(outputs: readonly Payload[], payloads: readonly Uint8Array[]): void {
  if (payloads.length !== outputs.length) {
    const names = outputs.map(({ name }) => name).join(', ');
    throw new WireError(`${payloads.length} payloads, where the outputs (${names}) need one each`);
  }
  for (const [index, { name, bytes, description }] of outputs.entries()) {
    const { length } = payloads[index];
    if (length !== bytes.length) {
      throw new WireError(`${length} bytes for ${name}, which is ${description} and has ${bytes.length}`);
    }
    bytes.set(payloads[index]);
  }
}

/** The inputs that the client says its kernel changed. They come back after the outputs, and are judged like a module's. */
function changedInputs({ header: { changed = [] } }: Frame, inputs: readonly Payload[]): Payload[] {
  const named = [changed].flat().map((name) => inputs.find((input) => input.name === name));
  if (named.includes(undefined)) throw new WireError(`"changed": ${JSON.stringify(changed)}, which must list inputs`);
  return named as Payload[];
}

/** A host kernel that has the client run the op. */
export function forwardingKernel(client: Client, spec: OpSpec): HostFunction {
  return (arrays, params, { strides }) => {
    const operands = operandsOf(spec, params);
    const arrayOf = ({ name }: ResolvedOperand): HostArray => arrays[name] as HostArray;
    const payloads: Uint8Array[] = [];
    const tensors = operands.map((operand) => {
      const { name, dtype, shape } = operand;
      const rowStride = strides[name].at(-2);
      const padding = rowStride !== undefined && rowStride !== shape.at(-1) && { row_stride: rowStride };
      return [name, { dtype, shape, ...padding, payload: payloadIndex(arrayOf(operand), payloads) }];
    });
    const outputs = operands.filter(({ access }) => access !== 'read').map((each) => payloadOf(each, arrayOf(each)));
    const inputs = operands.filter(({ access }) => access === 'read').map((each) => payloadOf(each, arrayOf(each)));
    const names = outputs.map(({ name }) => name);
    return client.request({
      header: { type: 'run', op: spec.name, params, tensors: Object.fromEntries(tensors), outputs: names },
      payloads,
      limit: [...outputs, ...inputs].reduce((total, { bytes }) => total + SLACK.factor * bytes.length, SLACK.bytes),
      parse: (reply) => store([...outputs, ...changedInputs(reply, inputs)], reply.payloads),
    });
  };
}
