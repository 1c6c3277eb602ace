// Kernels as users write them, right and wrong. A call picks one by its name.

/** What the kernels have met. */
export const seen = { packs: 0, operands: {} };

const kernels = new Map();

function sum(a, b) {
  return a[this.thread.y][this.thread.x] + b[this.thread.y][this.thread.x];
}

function adding(name, settings) {
  return {
    name,
    run({ a, b }, _params, { gpu }) {
      if (!kernels.has(name)) kernels.set(name, gpu.createKernel(sum, { output: a.output, ...settings }));
      return { y: kernels.get(name)(a, b) };
    },
  };
}

function recording(result) {
  return {
    name: 'records',
    accepts: { w_type: ['q8_0'] },
    run(operands) {
      const plain = (values) => (typeof values === 'number' ? values : Array.from(values, plain));
      const arrays = Object.entries(operands).map(([name, texture]) => [name, plain(texture.toArray())]);
      seen.operands = Object.fromEntries(arrays);
      return result(operands);
    },
  };
}

export const usersModule = {
  name: 'users',
  kind: 'webgl',
  ops: {
    elementwise: [
      adding('texture', { pipeline: true }),
      adding('immutable', { pipeline: true, immutable: true }),
      adding('packed texture', { pipeline: true, optimizeFloatMemory: true }),
      adding('arrays', {}),
      adding('falls back', {
        constants: { unsupported: [[[[1]]]] },
        constantTypes: { unsupported: 'Array3D(4)' },
        precision: 'unsigned',
      }),
      { name: 'nothing', run: () => {} },
      { name: 'too few', run: () => ({ y: [1, 2] }) },
    ],
    embedding: [recording(({ y }) => ({ y }))],
    paged_kv_write: [recording(({ cache_k, cache_v }) => ({ cache_k: cache_v, cache_v: cache_k.toArray() }))],
    quantize: [{ name: 'counts', run: () => ({ y: Array.from({ length: 54 }, (_, i) => 255 - i) }) }],
    matvec: [
      {
        name: 'packs',
        pack(weights) {
          seen.packs++;
          return weights.toReversed();
        },
        run: (_operands, { rows }, { packed }) => ({ y: packed.subarray(0, rows) }),
      },
    ],
  },
};
