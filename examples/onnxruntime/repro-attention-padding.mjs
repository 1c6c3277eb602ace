// Without opdiff: Attention-24 lets a value past nonpad_kv_seqlen reach the output, if that value is not finite.
// Run: node examples/onnxruntime/repro-attention-padding.mjs
import { create, toBinary } from '@bufbuild/protobuf';
import { ModelProtoSchema, TensorProto_DataType } from 'onnx-buf';
import { env, InferenceSession, Tensor } from 'onnxruntime-web';

const { FLOAT, INT64 } = TensorProto_DataType;
const typed = (name, elemType) => ({ name, type: { value: { case: 'tensorType', value: { elemType } } } });
const model = create(ModelProtoSchema, {
  irVersion: 11n,
  opsetImport: [{ version: 24n }],
  graph: {
    name: 'attention',
    node: [{ opType: 'Attention', input: ['q', 'k', 'v', '', '', '', 'length'], output: ['y'] }],
    input: [typed('q', FLOAT), typed('k', FLOAT), typed('v', FLOAT), typed('length', INT64)],
    output: [typed('y', FLOAT)],
  },
});

env.wasm.numThreads = 1;
const session = await InferenceSession.create(toBinary(ModelProtoSchema, model));
const rows = (...values) => new Tensor('float32', values, [1, 1, values.length, 1]);
const length = new Tensor('int64', [1n], [1]);

// The cache has two rows, of which one is in use, so the answer is that row's value: 5.
for (const padding of [0, 1e30, Number.POSITIVE_INFINITY, Number.NaN]) {
  const inKey = await session.run({ q: rows(1), k: rows(1, padding), v: rows(5, 0), length });
  const inValue = await session.run({ q: rows(1), k: rows(1, 0), v: rows(5, padding), length });
  console.log(`padding ${padding}: in the key gives ${inKey.y.data[0]}, in the value gives ${inValue.y.data[0]}`);
}
