/** Calls a spec's `compute` on tensors that hold only shapes. */
import { messageOf, UsageError } from '../errors.ts';
import type { Tensors } from '../fault.ts';
import { isOn, type Params } from '../params.ts';
import { unknownName } from '../suggest.ts';
import { describeShape } from './shapes.ts';
import type { Formula } from './step.ts';
import { FormulaTensor, METHODS } from './tensor.ts';
import type { FormulaResult, Input, InputOptions } from './types.ts';

export type Compute = (inputs: Readonly<Record<string, FormulaTensor>>, params: Params) => FormulaResult | undefined;

/** An input with all its options. */
export interface DeclaredInput extends InputOptions<Params> {
  readonly name: string;
  readonly type: string;
  readonly isWeight: boolean;
  shape(params: Params): Readonly<Record<string, number>>;
}

/** Names for axes that have none, or the name of an earlier one. */
export function byAxis(shape: readonly number[], axes: readonly (string | undefined)[]): Record<string, number> {
  const nameOf = (axis: number): string =>
    axes[axis] && axes.indexOf(axes[axis]) === axis ? axes[axis] : `axis${axis}`;
  return Object.fromEntries(shape.map((size, axis) => [nameOf(axis), size]));
}

/** `hasWeightType`: the spec tells its weights by `w_type`. Otherwise any matrix that is multiplied by may be one. */
export function declareInput(name: string, given: Input<Params>, hasWeightType: boolean): DeclaredInput {
  const options = 'shape' in given ? given : { shape: given };
  const { shape: axes, type = 'act_type' } = options;
  const shape = (params: Params): Readonly<Record<string, number>> => {
    if (typeof axes === 'function') return axes(params);
    const sizes = axes.map((axis) => (typeof axis === 'number' ? axis : Number(params[axis])));
    return byAxis(
      sizes,
      axes.map((axis) => (typeof axis === 'string' ? axis : undefined)),
    );
  };
  return { ...options, name, type, shape, isWeight: !hasWeightType || type === 'w_type' };
}

/** A name that the spec lacks is an error, in plain JavaScript too. */
function strict<Value>(what: string, values: Readonly<Record<string, Value>>): Readonly<Record<string, Value>> {
  return new Proxy(values, {
    get(target, name) {
      if (typeof name === 'symbol' || name in target) return target[name as string];
      throw unknownName(what, name, Object.keys(target));
    },
  });
}

const OWN_FOLDER = import.meta.url.replace(/^file:\/\/|[^/]*$/g, '');

/** `file:line:column` of the innermost call that is not ours. */
function placeOf(error: unknown): string | undefined {
  const places = String(Object(error).stack).matchAll(/^\s+at (?:.*? \()?(?:file:\/\/)?(.+:\d+:\d+)\)?$/gm);
  const isOurs = (place: string): boolean =>
    [OWN_FOLDER, decodeURI(OWN_FOLDER)].some((folder) => `/${place}`.replaceAll('\\', '/').includes(folder));
  return [...places].map(([, place]) => place).find((place) => !isOurs(place) && !place.startsWith('node:'));
}

function formulaOf(result: FormulaResult): Formula {
  const named = Object.entries(result instanceof FormulaTensor ? { y: result } : (result ?? {}));
  // An output may be there only under a flag.
  const outputs = named.filter(([, output]) => output !== undefined);
  if (Array.isArray(result) || outputs.length === 0)
    throw new Error('compute must return a tensor, or tensors by name: return { y }');
  const stray = outputs.find(([, output]) => !(output instanceof FormulaTensor));
  if (stray !== undefined) throw new Error(`the output ${stray[0]} is no tensor`);
  // A device has no operand without an axis.
  return Object.fromEntries(
    outputs.map(([name, output]) => [name, (output.shape.length > 0 ? output : output.unsqueeze(0)).step]),
  );
}

/** What `byAxis` has made up would clash with other inputs' axes. */
const ownName = (axis: string): string | undefined => (/^axis\d+$/.test(axis) ? undefined : axis);

/** With `actual`, the inputs have its shapes, which a known fault may have changed. */
export function tensorsOf(
  inputs: readonly DeclaredInput[],
  params: Params,
  actual?: Tensors,
): Record<string, FormulaTensor> {
  const tensors = inputs.map((input) => {
    const { name, isWeight, type } = input;
    if (actual ? actual[name] === undefined : !isOn(input, params)) return [name, undefined];
    const declared = input.shape(params);
    const dimensions = {
      shape: actual?.[name].shape ?? Object.values(declared),
      axes: Object.keys(declared).map(ownName),
    };
    return [
      name,
      new FormulaTensor({
        kind: 'input',
        name,
        isWeight,
        isCache: type === 'cache_type',
        args: [],
        ...dimensions,
        isInteger: type === 'i32',
      }),
    ];
  });
  return Object.fromEntries(tensors);
}

/** Throws a `UsageError` with the line of `compute` that failed, and the failure as its cause. */
export function trace(
  op: string,
  compute: Compute,
  tensors: Readonly<Record<string, FormulaTensor>>,
  params: Params,
): Formula | undefined {
  try {
    const result = compute(strict('input', tensors), strict('param', params));
    const formula = result === undefined ? undefined : formulaOf(result);
    for (const [name, step] of Object.entries(formula ?? {})) {
      const input = tensors[name]?.step;
      if (input === undefined || input.shape.join() === step.shape.join()) continue;
      throw new Error(
        `the output ${name} updates the input of that name, ${describeShape(input)}, but is ${describeShape(step)}`,
      );
    }
    return formula;
  } catch (error) {
    const place = placeOf(error);
    const lacksMethod = /is not a function|got undefined$/.test(messageOf(error));
    const hint = lacksMethod ? `. The methods of a tensor are ${METHODS.join(', ')}` : '';
    throw new UsageError(`the formula of ${op} fails${place ? ` at ${place}` : ''}: ${messageOf(error)}${hint}`, {
      cause: error,
    });
  }
}
