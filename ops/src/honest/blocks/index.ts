import type { BlockSpec } from '@opdiff/harness/block/block-spec';
import { feedsOf } from '@opdiff/harness/block/expect';
import type { Tensors } from '@opdiff/harness/fault';
import { erased } from '@opdiff/harness/op-spec';
import type { Params } from '@opdiff/harness/params';
import type { Precision } from '@opdiff/harness/precision';
import { mapRecord, type Node, named } from '@opdiff/harness/program/graph';
import { asOperands, startingValues } from '@opdiff/harness/program/interpret';
import type { SomeVariant } from '@opdiff/harness/simulate/mutant';
import { tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { blockOps } from '../../blocks/index.ts';
import type { VariantsByOp } from '../variants.ts';

/** One way to make a block's kernel out of its ops' honest variants. */
interface Recipe {
  readonly name: string;
  readonly precision?: Partial<Precision>;
  /** Stages stay in f32 inside the kernel, and only their copies are rounded to the operands' types. */
  readonly fused?: boolean;
  /** Picks among an op's variants at full precision, and those at the recipe's own. */
  pick(full: readonly SomeVariant[], narrow: readonly SomeVariant[]): SomeVariant;
}

const RECIPES: readonly Recipe[] = [
  { name: 'op-by-op', pick: ([first]) => first },
  { name: 'fused-in-f32', fused: true, pick: (full) => full[full.length - 1] },
  { name: 'bf16-operands', precision: { operands: 'bf16' }, pick: ([full], [narrow]) => narrow ?? full },
];

function variantFor({ spec, params }: Node, recipe: Recipe, ofOps: VariantsByOp): SomeVariant {
  const takes = ({ accepts = {}, gpu }: SomeVariant): boolean =>
    !gpu && Object.entries(accepts).every(([name, values]) => values?.includes(params[name]));
  const variants = (ofOps[spec.name] as unknown as readonly SomeVariant[]).filter(takes);
  const declaring = (precision: Partial<Precision> | undefined): SomeVariant[] =>
    variants.filter((variant) => JSON.stringify(variant.precision) === JSON.stringify(precision));
  return recipe.pick(declaring(undefined), declaring(recipe.precision));
}

function blockVariant(spec: BlockSpec, recipe: Recipe, ofOps: VariantsByOp): SomeVariant {
  const compute = (inputs: Tensors, params: Params): Record<string, Float64Array> => {
    const wiring = spec.wiring(params);
    const values = new Map([...startingValues(wiring.graph), ...feedsOf(wiring, inputs)]);
    for (const node of wiring.graph.nodes) {
      const given = asOperands(
        node,
        mapRecord(node.inputs, (value) => named(values, value)),
      );
      const results = variantFor(node, recipe, ofOps).compute(given, node.params);
      for (const [operand, { name, dtype, shape }] of Object.entries(node.outputs)) {
        values.set(name, tensorOfValues(recipe.fused && dtype !== 'i32' ? 'f32' : dtype, shape, results[operand]));
      }
    }
    return mapRecord(wiring.outputs, (stage) => valuesOf(named(values, stage)));
  };
  return { name: recipe.name, precision: recipe.precision, compute };
}

export function blockVariants(ofOps: VariantsByOp): VariantsByOp {
  return mapRecord(blockOps, (block) =>
    RECIPES.map((recipe) => blockVariant(erased(block) as BlockSpec, recipe, ofOps)),
  );
}
