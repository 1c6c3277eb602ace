import { type Signs, type Steps, signsOf } from '../bounds/perturb.ts';
import type { Variables } from '../device.ts';
import type { FloatType } from '../dtype.ts';
import type { Tensors } from '../fault.ts';
import { type Arithmetic, FULL_PRECISION, type Precision, precisionIn } from '../precision.ts';
import type { Estimates } from './estimate.ts';
import type { Node, Stage } from './graph.ts';
import type { Evaluated } from './interpret.ts';

/** Float64 results by call, for backends that are checked side by side. It holds them until it is dropped. */
export type Memo = Map<string, { readonly inputs: Tensors; readonly result: Evaluated }>;

/** A call as it may really have been made. */
export interface Way {
  readonly node: Node;
  readonly inputs: Estimates;
}

/** How one run of a graph is computed by whoever is being judged. */
export interface Setting {
  readonly variables: Variables;
  /**
   * What gave the observed stages. In a `program`, the default, they are the very numbers that later calls were given.
   * One fused `kernel` may go on with more digits than a 16-bit stage holds. Another `engine` wrote down copies.
   */
  readonly source?: 'program' | 'kernel' | 'engine';
  /** For calls that name no kernel. Default: f32 throughout. */
  readonly precision?: Precision | ((node: Node) => Precision);
  /** Where it is known to compute a call in one of a few ways, each far tighter than its precision: those ways. */
  readonly waysOf?: (node: Node, inputs: Estimates) => Way[] | undefined;
  /** Where it takes values through a grid that is coarser than its precision: how far that moves them. */
  readonly quantizes?: {
    ofOperand(node: Node, operand: string): Steps | undefined;
    /** Done in place before a call reads it, so a copy of the stage may be from before or after. */
    ofStage(stage: Stage): Steps | undefined;
  };
  /** It is known to round to nearest throughout, so no run stands for a bias, and a stage's scale is judged too. */
  readonly unbiased?: boolean;
  /** The inputs and the precision are such that each span's gain can be judged. */
  readonly judgesGain?: boolean;
  /** What every float stage is rounded to, whatever the graph says. */
  readonly activations?: FloatType;
  /** It gets WGSL's allowances for `sin`, `cos` and f16. */
  readonly gpu?: boolean;
  /**
   * A call that rounds its operands also moves by its op's own bound, which covers rounded weights and what it rounds
   * on the way. That suits a span of a few calls; over many it leaves no evidence.
   */
  readonly ownBounds?: boolean;
  /** Each number gives the perturbed runs other signs. */
  readonly draw?: number;
  readonly memo?: Memo;
}

export function arithmeticOf(node: Node, { precision = FULL_PRECISION, gpu = false }: Setting): Arithmetic {
  const declared = node.kernel?.precision ?? (typeof precision === 'function' ? precision(node) : precision);
  return {
    ...precisionIn(declared, node.spec.params),
    looseTrig: gpu,
    looseF16: gpu,
    independent: false,
    valuesOnly: false,
  };
}

export function signsIn(name: string, { variables, draw }: Setting): Signs {
  return signsOf(draw ? `${name}/draw ${draw}` : name, JSON.stringify(variables));
}
