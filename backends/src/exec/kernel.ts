import { operandsOf } from '@opdiff/harness/case';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { ResolvedOperand } from '@opdiff/harness/operand';
import type { HostArray, HostFunction } from '../host/kernel.ts';
import { type Frame, WireError } from '../remote/frame.ts';
import type { Client } from './client.ts';

/** An output of twice its size, as in f64, is still read, so that the error can name the tensor. */
const SLACK = { factor: 2, bytes: 2 ** 16 };

type OperandBytes = ResolvedOperand & { readonly bytes: Uint8Array };

export function bytesIn({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** Two operands share a buffer only under `in_place`, and then share a payload. */
function payloadIndex(bytes: Uint8Array, payloads: Uint8Array[]): number {
  const known = payloads.findIndex(({ buffer }) => buffer === bytes.buffer);
  return known === -1 ? payloads.push(bytes) - 1 : known;
}

function store(outputs: readonly OperandBytes[], payloads: readonly Uint8Array[]): void {
  if (payloads.length !== outputs.length) {
    const names = outputs.map(({ name }) => name).join(', ');
    throw new WireError(`${payloads.length} payloads, where the outputs (${names}) need one each`);
  }
  for (const [index, { name, bytes, dtype, shape }] of outputs.entries()) {
    const { length } = payloads[index];
    if (length !== bytes.length) {
      throw new WireError(
        `${length} bytes for ${name}, which is ${dtype} [${shape.join(', ')}] and has ${bytes.length}`,
      );
    }
    bytes.set(payloads[index]);
  }
}

/** The inputs that the client says its kernel changed. They come back after the outputs, and are judged like a module's. */
function changedInputs({ header: { changed = [] } }: Frame, inputs: readonly OperandBytes[]): OperandBytes[] {
  const named = [changed].flat().map((name) => inputs.find((input) => input.name === name));
  if (named.includes(undefined)) throw new WireError(`"changed": ${JSON.stringify(changed)}, which must list inputs`);
  return named as OperandBytes[];
}

/** A host kernel that has the client run the op. */
export function forwardingKernel(client: Client, spec: OpSpec): HostFunction {
  return (arrays, params, { strides }) => {
    // On a copy: a look-up of a param that the op lacks would be reported as the client's misspelling.
    const operands = operandsOf(spec, { ...params }).map((each) => ({
      ...each,
      bytes: bytesIn(arrays[each.name] as HostArray),
    }));
    const payloads: Uint8Array[] = [];
    const tensors = operands.map(({ name, dtype, shape, bytes }) => {
      const rowStride = strides[name].at(-2);
      const padding = rowStride !== undefined && rowStride !== shape.at(-1) && { row_stride: rowStride };
      return [name, { dtype, shape, ...padding, payload: payloadIndex(bytes, payloads) }];
    });
    const outputs = operands.filter(({ access }) => access !== 'read');
    const inputs = operands.filter(({ access }) => access === 'read');
    const names = outputs.map(({ name }) => name);
    return client.request({
      header: { type: 'run', op: spec.name, params, tensors: Object.fromEntries(tensors), outputs: names },
      payloads,
      limit: operands.reduce((total, { bytes }) => total + SLACK.factor * bytes.length, SLACK.bytes),
      parse: (reply) => store([...outputs, ...changedInputs(reply, inputs)], reply.payloads),
    });
  };
}
