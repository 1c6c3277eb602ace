// Without opdiff: for a query whose keys are all hidden, GroupQueryAttention gives 0 or NaN, by the path it takes.
// Run: node examples/onnxruntime/repro-hidden-query.mjs
import { create, toBinary } from '@bufbuild/protobuf';
import { AttributeProto_AttributeType, ModelProtoSchema, TensorProto_DataType } from 'onnx-buf';
import { env, InferenceSession, Tensor } from 'onnxruntime-web';

const { FLOAT, INT32 } = TensorProto_DataType;
const typed = (name, elemType) => ({ name, type: { value: { case: 'tensorType', value: { elemType } } } });
const filled = (value, ...dims) => new Tensor('float32', Array(dims.reduce((a, b) => a * b)).fill(value), dims);

function modelWith(softcap) {
  const node = {
    domain: 'com.microsoft',
    opType: 'GroupQueryAttention',
    input: ['x', 'x', 'x', '', '', 'last', 'length', '', '', '', 'bias'],
    output: ['y', 'keys', 'values'],
    attribute: [
      ...['num_heads', 'kv_num_heads'].map((name) => ({ name, type: AttributeProto_AttributeType.INT, i: 1n })),
      { name: 'softcap', type: AttributeProto_AttributeType.FLOAT, f: softcap },
    ],
  };
  const input = [typed('x', FLOAT), typed('last', INT32), typed('length', INT32), typed('bias', FLOAT)];
  const graph = { name: 'attention', node: [node], input, output: [typed('y', FLOAT)] };
  const opsetImport = [{ version: 24n }, { domain: 'com.microsoft', version: 1n }];
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, { irVersion: 11n, opsetImport, graph }));
}

env.wasm.numThreads = 1;
for (const softcap of [0, 50]) {
  const session = await InferenceSession.create(modelWith(softcap));
  for (const tokens of [1, 2]) {
    const { y } = await session.run({
      x: filled(1, 1, tokens, 8),
      last: new Tensor('int32', [tokens - 1], [1]),
      length: new Tensor('int32', [tokens], []),
      bias: filled(Number.NEGATIVE_INFINITY, 1, 1, tokens, tokens),
    });
    console.log(`softcap ${softcap}, ${tokens} hidden keys: ${y.data[0]}`);
  }
}
