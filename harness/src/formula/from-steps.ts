/** A formula that comes as a list of steps, as a client traces it. docs/wire.md has the list's form. */
import type { FloatType } from '../dtype.ts';
import { mapRecord } from '../helpers.ts';
import { FUNCTIONS, type FunctionName } from './functions.ts';
import { strided } from './shapes.ts';
import type { Step } from './step.ts';
import { arange, cat, elementwise, FormulaTensor, safeSoftmax, tabulate } from './tensor.ts';

/** Each op has the fields that it needs. */
export interface SentStep {
  readonly op: string;
  /** The places of earlier steps in the list. */
  readonly of: readonly number[];
  readonly held?: FloatType;
  readonly integer?: boolean;
  readonly name: string;
  readonly value: number | string;
  readonly count: number;
  readonly sizes: readonly number[];
  readonly strides: readonly number[];
  readonly offset: number;
  readonly axis: number;
  readonly axes: readonly number[];
  readonly keepdim: boolean;
  readonly payload: number;
  readonly key?: number;
}

export interface SentFormula {
  readonly steps: readonly SentStep[];
  readonly outputs: Readonly<Record<string, number>>;
  readonly payloads: readonly Float64Array[];
}

type Tensors = Readonly<Record<string, FormulaTensor>>;

/** JSON has no infinity, so Python's words stand for it. */
export function numberIn(value: number | string): number {
  return Number(String(value).replace('inf', 'Infinity'));
}

/** A copy of `x` with the slices of `source` at these places. It only moves data, so what stays is judged bit for bit. */
function scattered(
  x: FormulaTensor,
  axis: number,
  { step: places }: FormulaTensor,
  source: FormulaTensor,
): FormulaTensor {
  const sources: Step = {
    kind: 'sources',
    args: [places],
    shape: [x.shape[axis]],
    axes: [x.step.axes[axis]],
    isInteger: true,
  };
  return cat([x, source], axis).indexSelect(axis, new FormulaTensor(sources));
}

function computed(sent: SentStep, args: readonly FormulaTensor[]): FormulaTensor {
  const { op, axis } = sent;
  const [x, second, third] = args;
  switch (op) {
    case 'number':
      return tabulate([], () => numberIn(sent.value));
    case 'arange':
      return arange(sent.count);
    case 'view':
      return new FormulaTensor(strided(x.step, sent.sizes, { offset: sent.offset, strides: sent.strides }));
    case 'cat':
      return cat(args, axis);
    case 'indexSelect':
      return x.indexSelect(axis, second);
    case 'scatter':
      return scattered(x, axis, second, third);
    case 'sum':
    case 'mean':
    case 'amax':
    case 'logsumexp':
      return x[op](sent.axes, sent.keepdim);
    case 'softmax':
    case 'cumsum':
      return x[op](axis);
    case 'safeSoftmax':
      return safeSoftmax(x);
    case 'matmul':
      return x.matmul(second);
    default:
      if (op === 'where' || Object.hasOwn(FUNCTIONS, op)) return elementwise(op as FunctionName, ...args);
      throw new Error(`the client sent the step "${op}", which this opdiff lacks: use the client that comes with it`);
  }
}

/** Says of a new step, under any views that only put its axes back, what type the reference gives it. */
function typed(step: Step, sent: SentStep): Step {
  if (sent.op === 'view' || step.args.length === 0) return step;
  const isInteger = step.isInteger || sent.integer === true;
  if (step.kind === 'view') return { ...step, args: [typed(step.args[0], sent)], isInteger };
  return { ...step, heldIn: sent.held ?? 'f32', isInteger };
}

/** `kept` has the large constants, which are sent once. */
export function formulaOfSteps(
  { steps, outputs, payloads }: SentFormula,
  inputs: Tensors,
  kept: Map<number, FormulaTensor>,
): Tensors {
  const constantOf = ({ sizes, payload, key }: SentStep): FormulaTensor => {
    if (payload === undefined) return kept.get(key as number) as FormulaTensor;
    const constant = tabulate(sizes, (index) => payloads[payload][index]);
    if (key !== undefined) kept.set(key, constant);
    return constant;
  };
  const tensors: FormulaTensor[] = [];
  for (const sent of steps) {
    const { op, of } = sent;
    const args = of.map((place) => tensors[place]);
    if (op === 'input') tensors.push(inputs[sent.name]);
    else if (op === 'constant') tensors.push(constantOf(sent));
    else tensors.push(new FormulaTensor(typed(computed(sent, args).step, sent)));
  }
  return mapRecord(outputs, (place) => tensors[place]);
}
