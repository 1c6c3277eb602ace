/** A scale tensor is an operand like any other. The format of `w` says which of `w_scale`, `w_zero` and so on it has. */
import { type HostType, isScaled, scalesOf } from '../dtype.ts';
import type { Tensors } from '../fault.ts';
import type { ResolvedOperand, SomeOperand } from '../operand.ts';
import type { Params, ParamTable } from '../params.ts';
import type { Source } from '../sources.ts';
import { type Tensor, zeroTensor } from '../tensor.ts';
import { SCALE_TYPES, type ScaleName, type ScaleTensor, scaleShape } from './scaled-formats.ts';

/** The scale operands that the operand `Name` may have. */
export type ScaleOperands<Name extends string> = {
  readonly [Scale in ScaleName as `${Name}_${Scale}`]: Omit<SomeOperand, 'access' | 'type' | 'present'> & {
    readonly access: 'read';
    readonly type: (typeof SCALE_TYPES)[Scale];
    present(params: object): boolean;
  };
};

function axisName(axis: string, side: number): string {
  return side === 1 || side === Infinity ? axis : `⌈${axis} / ${side}⌉`;
}

function scaleOperand(name: ScaleName, { type, shape }: SomeOperand): SomeOperand {
  const scaleIn = (params: object): ScaleTensor | undefined =>
    scalesOf((params as Params)[type] as HostType).find((scale) => scale.name === name);
  return {
    access: 'read',
    type: SCALE_TYPES[name],
    present: (params) => scaleIn(params) !== undefined,
    shape(params) {
      const [scale, axes] = [scaleIn(params) as ScaleTensor, shape(params)];
      const sizes = scaleShape(scale, Object.values(axes));
      const names = Object.keys(axes).map((axis, at) => axisName(axis, scale.tile[at + 2 - sizes.length] ?? 1));
      if (name === 'zero') names.push(`${names.pop()}, made even`);
      return Object.fromEntries(names.map((axis, at) => [axis, sizes[at]]));
    },
  };
}

/** For each operand whose type is a convention, the scale operands of all the formats that it may have. */
export function scaleOperandsOf(
  operands: Readonly<Record<string, SomeOperand>>,
  params: ParamTable,
): Record<string, SomeOperand> {
  const entries = Object.entries(operands).flatMap(([owner, operand]) => {
    const param = params[operand.type];
    const types = (param !== undefined && 'values' in param ? param.values : []) as HostType[];
    const names = new Set(types.filter(isScaled).flatMap((type) => scalesOf(type).map(({ name }) => name)));
    return [...names].map((name) => [`${owner}_${name}`, scaleOperand(name, operand)]);
  });
  return Object.fromEntries(entries);
}

/** The same inputs, where each of a scaled format holds the scale operands that lie beside it, and so can be decoded. */
export function withScales<Inputs extends Partial<Tensors>>(inputs: Inputs): Inputs {
  const joined = Object.entries(inputs).flatMap(([owner, tensor]) => {
    if (tensor === undefined || !isScaled(tensor.dtype)) return [];
    const scales = scalesOf(tensor.dtype).map(({ name }) => [name, inputs[`${owner}_${name}`]]);
    return [[owner, { ...tensor, scales: Object.fromEntries(scales) }]];
  });
  return joined.length === 0 ? inputs : { ...inputs, ...Object.fromEntries(joined) };
}

/** The reverse: a tensor as the operand `owner`, and its scale operands. */
export function withScalesApart(owner: string, tensor: Tensor): Tensors {
  const scales = Object.entries(tensor.scales ?? {}).map(([name, scale]) => [`${owner}_${name}`, scale]);
  return { [owner]: tensor, ...Object.fromEntries(scales) };
}

type Contents = Readonly<Record<string, Source | ArrayLike<number>>>;

/** The source of a scaled operand draws its scales too. Their operands, which come later, then copy them. */
export function withScaleSources(contents: Contents, operands: readonly ResolvedOperand[]): Contents {
  const sources: Record<string, Source> = {};
  for (const { name: owner, dtype } of operands) {
    const source = contents[owner];
    if (!isScaled(dtype) || typeof source !== 'function') continue;
    const scales: Partial<Record<ScaleName, Tensor>> = {};
    for (const { name } of scalesOf(dtype)) {
      const operand = operands.find((other) => other.name === `${owner}_${name}`) as ResolvedOperand;
      const drawn = zeroTensor(operand.dtype, operand.shape);
      scales[name] = drawn;
      sources[operand.name] = ({ data }) => data.set(drawn.data);
    }
    sources[owner] = (target, stream) => source({ ...target, scales }, stream);
  }
  return { ...contents, ...sources };
}
