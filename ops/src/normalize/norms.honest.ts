import { MACHINES, type Machine, on, total } from '@opdiff/harness/simulate/machines';
import { type Tensor, type VariantOf, valuesOf } from '@opdiff/harness/spec';
import { sigmoidVariants, siluBy } from '../pointwise/sigmoids.honest.ts';
import type * as Gated from './gated-norm.ts';
import type * as L2 from './l2-norm.ts';
import type * as Rms from './rms-norm.ts';

/** Each element through `scaled`, which also gets the sum of its row's squares. */
function byRow(
  x: Tensor,
  cols: number,
  machine: Machine,
  scaled: (value: number, squares: number) => number,
): Float64Array {
  const y = valuesOf(x).map(machine.load);
  for (let start = 0; start < y.length; start += cols) {
    const row = y.subarray(start, start + cols);
    const squares = total(
      machine,
      row.map((value) => machine.accumulate(value * value)),
    );
    row.set(row.map((value) => machine.load(scaled(value, squares))));
  }
  return y;
}

function rms(x: Tensor, { cols, eps }: Pick<Rms.Params, 'cols' | 'eps'>, machine: Machine): Float64Array {
  const { round, divide, inverseSqrt } = machine;
  return byRow(x, cols, machine, (value, squares) =>
    round(value * inverseSqrt(round(divide(squares, cols) + round(eps)))),
  );
}

/** `apart` multiplies by the offset and by the weight separately. */
function rmsVariant(method: 'offset-first' | 'apart', machine: Machine): VariantOf<Rms.Params, Rms.Operands> {
  const { round, load } = machine;
  return {
    ...on(method, machine),
    compute: ({ x, weight }, params) => {
      const offset = round(params.weight_offset);
      const weighted = (value: number, factor: number): number =>
        round(method === 'apart' ? round(value * offset) + round(value * factor) : value * round(offset + factor));
      const y = rms(x, params, machine);
      return { y: weight === undefined ? y : y.map((value, i) => weighted(value, load(weight.data[i % params.cols]))) };
    },
  };
}

export const rmsNormVariants = [
  rmsVariant('offset-first', MACHINES.plain),
  rmsVariant('apart', MACHINES.looseHigh),
  rmsVariant('offset-first', MACHINES.looseLow),
  rmsVariant('offset-first', MACHINES.bf16),
  rmsVariant('apart', MACHINES.tensorCore),
  rmsVariant('offset-first', MACHINES.allF16),
];

/** It divides by a square root, which is itself the reciprocal of an inverse root. */
function l2Variant(machine: Machine): VariantOf<L2.Params, L2.Operands> {
  const { round, divide, inverseSqrt } = machine;
  const root = (value: number): number => divide(1, inverseSqrt(value));
  return {
    ...on('divide-by-root', machine),
    compute: ({ x }, { cols, eps, eps_mode }) => ({
      y: byRow(x, cols, machine, (value, squares) =>
        divide(value, eps_mode === 'inside' ? root(round(squares + round(eps))) : Math.max(root(squares), round(eps))),
      ),
    }),
  };
}

export const l2NormVariants = [MACHINES.looseHigh, MACHINES.looseLow, MACHINES.f16].map(l2Variant);

export const gatedNormVariants = sigmoidVariants<Gated.Params, Gated.Operands>((inputs, params, sigmoid, machine) => {
  const { round, load } = machine;
  const gates = valuesOf(inputs.gate).map((gate) => siluBy(sigmoid, gate, machine));
  const weighted = rms(inputs.x, params, machine).map((value, i) =>
    load(round(value * load(inputs.weight.data[i % params.cols]))),
  );
  return { y: weighted.map((value, i) => round(value * gates[i])) };
});
