import { elementCount } from '@opdiff/harness/dtype';
import type { Stage, Value } from '@opdiff/harness/program/graph';
import type { ModelNet } from '../model-net.ts';
import type { RowPart } from '../weights/weights.ts';

/** The tensors `module.weight` and maybe `module.bias`, or a part of their rows. */
export interface LinearModule {
  readonly module: string;
  readonly bias: boolean;
  readonly part?: RowPart;
}

/** W x + b. The bias is a call of its own, so that a product kernel without `has_bias` can run the model. */
export function projection(
  net: ModelNet,
  stage: string,
  x: Value,
  { module, bias, part }: LinearModule,
  shape: readonly number[],
): Stage {
  const y = net.linear(bias ? `${stage}_unbiased` : stage, x, net.matrix(`${module}.weight`, part), shape);
  if (!bias) return y;
  const rows = elementCount(shape) * (part?.parts ?? 1);
  return net.combine(stage, y, 'add', net.tensor(`${module}.bias`, [rows], 'shift', part));
}
