import { completeParams } from '@opdiff/harness/case';
import { mapRecord } from '@opdiff/harness/helpers';
import { type FusedBlock, feedsOf } from '@opdiff/harness/program/block';
import { type Node, named } from '@opdiff/harness/program/graph';
import { asOperands, interpret } from '@opdiff/harness/program/interpret';
import { honestVariantsOf } from '@opdiff/harness/simulate/honest';
import type { SomeVariant } from '@opdiff/harness/simulate/mutant';
import type { Params, Precision, Tensors, VariantOf } from '@opdiff/harness/spec';
import { tensorOfValues, valuesOf } from '@opdiff/harness/spec';

type VariantsByOp = ReadonlyMap<string, readonly SomeVariant[]>;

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
  const variants = ofOps.get(spec.name)?.filter(takes);
  if (variants === undefined) throw new Error(`no named case of the block calls ${spec.name}: add one`);
  const declaring = (precision: Partial<Precision> | undefined): SomeVariant[] =>
    variants.filter((variant) => JSON.stringify(variant.precision) === JSON.stringify(precision));
  return recipe.pick(declaring(undefined), declaring(recipe.precision));
}

function blockVariant(spec: FusedBlock, recipe: Recipe, ofOps: VariantsByOp): SomeVariant {
  const compute = (inputs: Tensors, params: Params): Record<string, Float64Array> => {
    const wiring = spec.wiring(params);
    const values = interpret(wiring.graph, feedsOf(wiring, inputs), {}, (node, given) => {
      const results = variantFor(node, recipe, ofOps).compute(asOperands(node, given), node.params);
      return mapRecord(node.outputs, ({ dtype, shape }, operand) =>
        tensorOfValues(recipe.fused && dtype !== 'i32' ? 'f32' : dtype, shape, results[operand]),
      );
    });
    return mapRecord(wiring.outputs, (stage) => valuesOf(named(values, stage)));
  };
  return { name: recipe.name, precision: recipe.precision, compute };
}

export async function blockVariants<P, O>(block: FusedBlock): Promise<VariantOf<P, O>[]> {
  const ofOps = new Map<string, readonly SomeVariant[]>();
  // Which ops a block calls depends on its params, and its named cases reach them all.
  const nodes = block.cases.flatMap((row) => block.wiring(completeParams(block, row)).graph.nodes);
  for (const op of new Set(nodes.map(({ spec }) => spec))) ofOps.set(op.name, await honestVariantsOf(op));
  return RECIPES.map((recipe) => blockVariant(block, recipe, ofOps)) as unknown as VariantOf<P, O>[];
}
