// Compiled against the installed package, and never run. Each `@ts-expect-error` is a mistake that must not compile.
import { defineBackend, type FormulaInputs, FormulaSpec, type Kernel, param, type Report, run, wgsl } from 'opdiff';
import { testBackend } from 'opdiff/vitest';
import { expect, expectTypeOf } from 'vitest';
import { AddNormProject } from '../../examples/formula/add-norm-project.js';
import { QuickGelu } from '../../examples/own-op/quick-gelu.js';

const host = defineBackend({
  name: 'host',
  ops: {
    matvec({ w, x, y }, params, { strides }) {
      expectTypeOf([w, x, y]).toEqualTypeOf<Float32Array[]>();
      expectTypeOf(params.rows).toEqualTypeOf<number>();
      expectTypeOf(params.w_type).toEqualTypeOf<'f32'>();
      expectTypeOf(strides.w).toEqualTypeOf<readonly number[]>();
    },
    argmax: ({ index }) => expectTypeOf(index).toEqualTypeOf<Int32Array>(),
    rms_norm: ({ weight }) => expectTypeOf(weight).toEqualTypeOf<Float32Array | undefined>(),
    rope: (_, { pairing }) => expectTypeOf(pairing).toEqualTypeOf<'half' | 'interleaved'>(),
  },
});

defineBackend({
  accepts: { act_type: ['f16'] },
  ops: {
    silu_mul: ({ gate }) => expectTypeOf(gate).toEqualTypeOf<Uint16Array>(),
    softmax: {
      supports: ({ cols }) => cols <= 64 || 'short rows only',
      run: ({ x }) => expectTypeOf(x).toEqualTypeOf<Uint16Array>(),
    },
    matvec: {
      accepts: { w_type: ['f32', 'q4_k'] },
      pack: (weights) => expectTypeOf(weights).toEqualTypeOf<Float32Array | Uint8Array>(),
      run({ w, x }, { w_type }) {
        expectTypeOf(w).toEqualTypeOf<Float32Array | Uint8Array>();
        expectTypeOf(x).toEqualTypeOf<Uint16Array>();
        expectTypeOf(w_type).toEqualTypeOf<'f32' | 'q4_k'>();
      },
    },
    matmul: [
      { name: 'plain', run: ({ w }) => expectTypeOf(w).toEqualTypeOf<Float32Array>() },
      { name: 'q8', accepts: { w_type: ['q8_0'] }, run: ({ w }) => expectTypeOf(w).toEqualTypeOf<Uint8Array>() },
      { name: 'wide', accepts: { act_type: ['f32'] }, run: ({ x }) => expectTypeOf(x).toEqualTypeOf<Float32Array>() },
    ],
  },
});

defineBackend({ ops: { matvec: { run: ({ w }) => expectTypeOf(w).toEqualTypeOf<Float32Array>() } } });
defineBackend({ ops: { matvec: [{ run: ({ w }) => expectTypeOf(w).toEqualTypeOf<Float32Array>() }] } });

defineBackend({
  kind: 'webgpu',
  features: ['shader-f16'],
  setup: ({ device }) => device.createBuffer({ size: 4, usage: 0 }),
  ops: {
    rope({ x }, _, { encoder }) {
      encoder.clearBuffer(x.buffer, x.offset, x.size);
      expectTypeOf(x.offset).toEqualTypeOf<number>();
    },
  },
});

defineBackend({
  kind: 'webgl',
  ops: { silu_mul: ({ gate }, _, { gpu }) => ({ y: gpu.createKernel('')(gate.output) }) },
});

defineBackend({
  specs: [QuickGelu],
  ops: { quick_gelu: ({ x }, { slope }) => expectTypeOf([x, slope]).toEqualTypeOf<(Float32Array | number)[]>() },
});

const apart: Kernel<'matvec', 'host', { w_type: ['f16'] }> = ({ w }) => expectTypeOf(w).toEqualTypeOf<Uint16Array>();
defineBackend({ ops: { matvec: { accepts: { w_type: ['f16'] }, run: apart } } });

// @ts-expect-error: that kernel takes only f16 weights
defineBackend({ ops: { matvec: apart } });
// @ts-expect-error: op
defineBackend({ ops: { matvek() {} } });
// @ts-expect-error: op, beside a right one
defineBackend({ ops: { matvec: ({ w }) => w, matvek: { run() {} } } });
// @ts-expect-error: an op of one's own needs its spec
defineBackend({ ops: { quick_gelu() {} } });
// @ts-expect-error: operand
defineBackend({ ops: { matvec: ({ weights }) => weights } });
// @ts-expect-error: param
defineBackend({ ops: { matvec: (_, { colums }) => colums } });
// @ts-expect-error: param of an op of one's own
defineBackend({ specs: [new QuickGelu()], ops: { quick_gelu: (_, { slop }) => slop } });
// @ts-expect-error: convention of a backend
defineBackend({ accepts: { w_typ: ['f16'] }, ops: { matvec() {} } });
// @ts-expect-error: convention of a kernel, beside a right one
defineBackend({ ops: { matvec: { accepts: { w_type: ['f16'], inplace: [true] }, run() {} } } });
// @ts-expect-error: convention of a kernel in a list
defineBackend({ ops: { matvec: [{ name: 'one', accepts: { w_typ: ['f16'] }, run() {} }] } });
// @ts-expect-error: value of a convention
defineBackend({ ops: { matvec: { accepts: { w_type: ['q4k'] }, run() {} } } });
// @ts-expect-error: a choice is no convention
defineBackend({ ops: { rope: { accepts: { pairing: ['half'] }, run() {} } } });
// @ts-expect-error: key of a kernel
defineBackend({ ops: { matvec: { suports: () => true, run() {} } } });
defineBackend({ ops: { gated_delta_rule: { params: { key_dim: [64, 128], value_dim: (p) => p.key_dim }, run() {} } } });
// @ts-expect-error: a declared param
defineBackend({ ops: { matvec: { params: { columns: [64] }, run() {} } } });
// @ts-expect-error: precision
defineBackend({ precision: { operands: 'fp16' }, ops: { matvec() {} } });
// @ts-expect-error: a host kernel has no device
defineBackend({ ops: { matvec: (_operands, _params, { device }) => device } });
// @ts-expect-error: a WebGL kernel returns its outputs by name
defineBackend({ kind: 'webgl', ops: { silu_mul: ({ gate }) => ({ out: gate }) } });

declare const ownMatvec: Omit<QuickGelu, 'name'> & { readonly name: 'matvec' };
defineBackend({ specs: [ownMatvec], ops: { matvec: ({ x, y }, { slope }) => y.fill(slope * x[0]) } });
// @ts-expect-error: an operand of the built-in op that this one replaces
defineBackend({ specs: [ownMatvec], ops: { matvec: ({ w }) => w } });

expectTypeOf(run({ backends: [host, 'cpu'], specs: [QuickGelu] })).toEqualTypeOf<Promise<Report>>();
// @ts-expect-error: option
run({ backend: ['cpu'] });
testBackend(host, { ops: ['matvec'] });

expect([3]).toConformTo('matvec', { params: { rows: 1, cols: 2 }, inputs: { w: [1, 2], x: [1, 1] } });
expect([0]).toConformTo(QuickGelu, { params: { count: 1 }, inputs: { x: [0] } });
// @ts-expect-error: op
expect([3]).toConformTo('matvek', { params: {}, inputs: {} });
// @ts-expect-error: an input is missing
expect([3]).toConformTo('matvec', { params: {}, inputs: { w: [1] } });
// @ts-expect-error: param
expect([3]).toConformTo('matvec', { params: { row: 1 }, inputs: { w: [1], x: [1] } });

declare const device: GPUDevice;
expect(() => {}).toStayWithinBudget(device, { readbacks: 1 });
// @ts-expect-error: counter
expect(() => {}).toStayWithinBudget(device, { readback: 1 });

defineBackend({
  specs: [AddNormProject],
  ops: {
    add_norm_project: {
      accepts: { act_type: ['bf16'], strided: [true] },
      run({ x, sum, y }, { rows, act_type }) {
        expectTypeOf([x, sum, y]).toEqualTypeOf<Uint16Array[]>();
        expectTypeOf(rows).toEqualTypeOf<number>();
        expectTypeOf(act_type).toEqualTypeOf<'bf16'>();
      },
    },
  },
});
defineBackend({
  specs: [AddNormProject],
  ops: { add_norm_project: ({ y }) => expectTypeOf(y).toEqualTypeOf<Float32Array>() },
});
// @ts-expect-error: output of a formula
defineBackend({ specs: [AddNormProject], ops: { add_norm_project: ({ summ }) => summ } });
// @ts-expect-error: param of a formula
defineBackend({ specs: [AddNormProject], ops: { add_norm_project: (_, { token }) => token } });
// @ts-expect-error: input, inside a formula
export const misspelt = ({ gian }: FormulaInputs<AddNormProject>) => gian;

// Without `readonly` and `as const`, the names still count.
class Scaled extends FormulaSpec {
  name = 'scaled';
  params = { count: param.size('elements', { default: 3, drawUpTo: 9 }) };
  inputs = { x: ['count'], bias: { shape: [1], when: 'has_bias' } };
  compute({ x, bias }: FormulaInputs<Scaled>) {
    return x.add(bias ?? 0);
  }
}
defineBackend({
  specs: [Scaled],
  ops: { scaled: ({ x, bias, y }, { count }) => y.fill(x[count - 1] + (bias?.[0] ?? 0)) },
});
// @ts-expect-error: operand
defineBackend({ specs: [Scaled], ops: { scaled: ({ z }) => z } });

// A formula of one's own keeps its types under a name that a built-in op has too.
class OwnLayerNorm extends FormulaSpec {
  readonly name = 'layer_norm';
  params = { width: param.size('elements', { default: 3, drawUpTo: 9 }) };
  inputs = { x: ['width'], gamma: ['width'] };
  compute({ x, gamma }: FormulaInputs<OwnLayerNorm>) {
    return { out: x.mul(gamma) };
  }
}
defineBackend({ specs: [OwnLayerNorm], ops: { layer_norm: ({ gamma, out }, { width }) => out.fill(gamma[width]) } });
// @ts-expect-error: an operand of the built-in op
defineBackend({ specs: [OwnLayerNorm], ops: { layer_norm: ({ bias }) => bias } });
// Without `readonly`, any name may be that op's.
defineBackend({
  specs: [Scaled],
  ops: { glu: ({ x, bias, y }, { count }) => y.fill(x[count - 1] + (bias?.[0] ?? 0)) },
});
defineBackend({ specs: [Scaled], ops: { matvec: ({ w, x, y }, { cols }) => y.fill(w[cols] + x[0]) } });

defineBackend({
  ops: { activation: (_, { curve }) => expectTypeOf(curve).toEqualTypeOf<'gelu_tanh' | 'gelu_erf' | 'silu'>() },
});
defineBackend({
  ops: {
    activation: { accepts: { curve: ['relu'] }, run: (_, { curve }) => expectTypeOf(curve).toEqualTypeOf<'relu'>() },
  },
});

defineBackend({
  kind: 'webgpu',
  ops: {
    softmax: wgsl('softmax.wgsl', {
      bind: { src: { operand: 'x', axes: ['cols', 'rows'] }, both: ['x', 'y'], table: new Float32Array(4) },
      uniforms: ({ cols }, { strides }) => ({ n: cols, steps: strides.x }),
      constants: { HALF: ({ act_type }) => act_type === 'f16' },
      dispatch: ({ rows }) => [rows],
      supports: ({ cols }) => cols <= 64 || 'short rows only',
    }),
    matvec: [
      wgsl<'matvec'>('a.wgsl', { name: 'a', accepts: { w_type: ['f16'] }, dispatch: ({ rows }) => rows }),
      // @ts-expect-error: matvec has no such param
      wgsl<'matvec'>('b.wgsl', { name: 'b', dispatch: ({ tokens }) => tokens }),
    ],
    // @ts-expect-error: dispatch is missing
    rms_norm: wgsl('norm.wgsl', {}),
  },
});
