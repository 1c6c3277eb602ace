// Runs one ONNX operator, as a model of one node.
import { create, toBinary } from '@bufbuild/protobuf';
import {
  type AttributeProto,
  AttributeProtoSchema,
  AttributeProto_AttributeType as AttributeType,
  TensorProto_DataType as DataType,
  ModelProtoSchema,
  type TensorProto,
  TensorProtoSchema,
  type ValueInfoProto,
  ValueInfoProtoSchema,
} from 'onnx-buf';
import { env, InferenceSession, Tensor } from 'onnxruntime-web';

env.wasm.numThreads = 1;

// TensorScatter warns on every call that it copies the cache.
const ERRORS_ONLY = { logSeverityLevel: 3 } as const;
const MICROSOFT = 'com.microsoft';
const DATA_TYPES: Partial<Record<Tensor.Type, DataType>> = {
  float32: DataType.FLOAT,
  int32: DataType.INT32,
  int64: DataType.INT64,
  uint8: DataType.UINT8,
};

/** A number is a float attribute, and a bigint an integer one. */
type Attributes = Record<string, number | bigint | string>;

export interface Call {
  /** `undefined` leaves an optional input out. */
  readonly inputs: readonly (Tensor | undefined)[];
  /** Further inputs that are stored in the model, which lets the runtime repack them as it does a model's weights. */
  readonly weights?: readonly (Tensor | undefined)[];
  readonly attributes?: Attributes;
  readonly outputs?: number;
}

export function floats(values: ArrayLike<number>, dims: number[]): Tensor {
  return new Tensor('float32', new Float32Array(values), dims);
}

export function longs(values: number[], dims = [values.length]): Tensor {
  return new Tensor('int64', BigInt64Array.from(values, BigInt), dims);
}

export function numbersOf({ data }: Tensor): ArrayLike<number> {
  return data instanceof BigInt64Array ? Array.from(data, Number) : (data as Float32Array);
}

function attributeOf([name, value]: [string, Attributes[string]]): AttributeProto {
  if (typeof value === 'bigint') return create(AttributeProtoSchema, { name, type: AttributeType.INT, i: value });
  if (typeof value === 'number') return create(AttributeProtoSchema, { name, type: AttributeType.FLOAT, f: value });
  return create(AttributeProtoSchema, { name, type: AttributeType.STRING, s: new TextEncoder().encode(value) });
}

function inputOf([name, { type, dims }]: [string, Tensor]): ValueInfoProto {
  const dim = dims.map((size) => ({ value: { case: 'dimValue' as const, value: BigInt(size) } }));
  return create(ValueInfoProtoSchema, {
    name,
    type: { value: { case: 'tensorType', value: { elemType: DATA_TYPES[type], shape: { dim } } } },
  });
}

function initializerOf({ type, dims, data }: Tensor, index: number): TensorProto {
  const { buffer, byteOffset, byteLength } = data as Uint8Array<ArrayBuffer>;
  return create(TensorProtoSchema, {
    name: `weight${index}`,
    dataType: DATA_TYPES[type],
    dims: dims.map(BigInt),
    rawData: new Uint8Array(buffer, byteOffset, byteLength),
  });
}

/** `name` is that of a standard operator, or starts with `com.microsoft.`. */
export async function operator(name: string, call: Call): Promise<Tensor[]> {
  const { inputs, weights = [], attributes = {}, outputs = 1 } = call;
  const inputNames = inputs.map((tensor, index) => (tensor ? `input${index}` : ''));
  const outputNames = Array.from({ length: outputs }, (_, index) => `output${index}`);
  const feeds = inputs.flatMap((tensor, index): [string, Tensor][] => (tensor ? [[inputNames[index], tensor]] : []));
  const initializer = weights.map((weight, index) => weight && initializerOf(weight, index));
  const node = {
    domain: name.startsWith(MICROSOFT) ? MICROSOFT : '',
    opType: name.replace(`${MICROSOFT}.`, ''),
    input: [...inputNames, ...initializer.map((weight) => weight?.name ?? '')],
    output: outputNames,
    attribute: Object.entries(attributes).map(attributeOf),
  };
  const model = create(ModelProtoSchema, {
    irVersion: 11n,
    opsetImport: [{ version: 24n }, { domain: MICROSOFT, version: 1n }],
    graph: {
      name,
      node: [node],
      initializer: initializer.filter((weight) => weight !== undefined),
      input: feeds.map(inputOf),
      output: outputNames.map((name) => ({ name })),
    },
  });
  const session = await InferenceSession.create(toBinary(ModelProtoSchema, model), { executionProviders: ['wasm'] });
  try {
    const results = await session.run(Object.fromEntries(feeds), ERRORS_ONLY);
    return outputNames.map((output) => results[output]);
  } finally {
    await session.release();
  }
}
