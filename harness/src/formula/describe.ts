/** A formula as text, for the docs and for diagnoses. Views are left out: the axes' names say what meets what. */
import { choiceVariants } from '../case.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import { isAlongAxis } from './along-axis.ts';
import { behindViews, type Formula, type Step, stepsOf } from './step.ts';

/** The sign of each infix step, and how tightly it binds. */
const INFIX: Partial<Record<Step['kind'], readonly [string, number]>> = {
  eq: ['=', 1],
  lt: ['<', 1],
  le: ['≤', 1],
  add: ['+', 2],
  sub: ['−', 2],
  mul: ['·', 3],
  div: ['/', 3],
};
const NAMES: Partial<Record<Step['kind'], string>> = { geluTanh: 'gelu_tanh', maximum: 'max', minimum: 'min' };
const TIGHTEST = 4;

/** Moves each real param by a hair of its own, so that a constant with that value can only be that param. */
export function markedParams(spec: OpSpec, params: Params): Params {
  const reals = Object.keys(spec.params).filter((name) => spec.params[name].kind === 'real');
  return {
    ...params,
    ...Object.fromEntries(
      reals.map((name, index) => [name, (Number(params[name]) || 1) * (1 + (index + 1) * 2 ** -40)]),
    ),
  };
}

/** Writes out the steps of a formula that was traced with `markedParams`. */
export class FormulaText {
  /** A line for each step that is used twice, and for each output. */
  readonly lines: string[] = [];
  private readonly params: Params;
  private readonly temporaries = new Map<string, string>();
  private readonly names = new Map<Step, string>();

  constructor(formula: Formula, params: Params) {
    this.params = params;
    const steps = stepsOf(formula).filter(({ kind, args }) => kind !== 'view' && args.length > 0);
    const uses = steps.flatMap(({ args }) => [...new Set(args.map(behindViews))]);
    const outputs = Object.entries(formula);
    for (const step of steps) {
      const isShared = uses.indexOf(step) !== uses.lastIndexOf(step);
      const output = outputs.find(([, last]) => behindViews(last) === step && !isPart(last));
      if (output) outputs.splice(outputs.indexOf(output), 1);
      else if (!isShared) continue;
      const name = output?.[0] ?? `t${this.temporaries.size + 1}`;
      if (!output) this.temporaries.set(name, this.of(step));
      this.lines.push(`${name} = ${this.of(step)}`);
      this.names.set(step, name);
    }
    this.lines.push(...outputs.map(([name, step]) => `${name} = ${this.of(step)}`));
  }

  /** In brackets, if it binds less tightly than `binding`. */
  of(step: Step, binding = 0): string {
    const { kind, args } = step;
    const known = this.names.get(step);
    if (known !== undefined) return known;
    if (kind === 'input') return step.name;
    if (kind === 'constant') return step.values.length === 1 ? this.number(step.values[0]) : 'table';
    if (kind === 'view')
      return isPart(step) ? `${this.of(args[0], TIGHTEST)}[${step.layout.offset}…]` : this.of(args[0], binding);
    if (kind === 'square') return `${this.of(args[0], TIGHTEST)}²`;
    if (kind === 'neg') return `−${this.of(args[0], TIGHTEST)}`;
    if (kind === 'indexSelect') return `${this.of(args[0], TIGHTEST)}[${this.of(args[1])}]`;
    const [sign, own] = INFIX[kind] ?? [];
    if (own !== undefined) {
      const text = `${this.of(args[0], own)} ${sign} ${this.of(args[1], own + 1)}`;
      return own < binding ? `(${text})` : text;
    }
    const axis =
      (kind === 'matmul' || isAlongAxis(kind) ? args.map(({ axes }) => axes.at(-1)).find(Boolean) : undefined) ?? [];
    if (kind === 'matmul')
      return `sum(${[`${this.of(args[0], 3)} · ${this.of(args[1], TIGHTEST)}`, axis].flat().join(', ')})`;
    return `${NAMES[kind] ?? kind}(${[...args.map((arg) => this.of(arg)), axis].flat().join(', ')})`;
  }

  /** The text, followed by what the temporaries in it stand for. */
  explained(text: string): string {
    const used = [...this.temporaries].filter(([name]) => new RegExp(`\\b${name}\\b`).test(text));
    return used.length === 0 ? text : `${text}, where ${used.map((line) => line.join(' = ')).join(' and ')}`;
  }

  /** The real param that this constant is. */
  paramOf(step: Step): string | undefined {
    const source = behindViews(step);
    if (source.kind !== 'constant' || Number.isInteger(source.values[0])) return undefined;
    return Object.keys(this.params).find((name) => this.params[name] === source.values[0]);
  }

  private number(value: number): string {
    const name = Object.keys(this.params).find(
      (each) => this.params[each] === Math.abs(value) && !Number.isInteger(value),
    );
    const size = Math.abs(value) === Infinity ? '∞' : (name ?? String(Number(Math.abs(value).toPrecision(6))));
    return value < 0 ? `−${size}` : size;
  }
}

/** Whether a view leaves some of its source out. */
function isPart(step: Step): boolean {
  if (step.kind !== 'view') return false;
  const count = (sizes: readonly number[]): number => sizes.reduce((a, b) => a * b, 1);
  return count(step.shape.filter((_, axis) => step.layout.strides[axis] !== 0)) < count(step.args[0].shape);
}

/** The formula at the defaults, and under each choice that changes it. */
export function describeFormula(spec: OpSpec, formulaAt: (params: Params) => Formula): string {
  const variants = choiceVariants(spec);
  const texts = variants.map((params) => {
    const marked = markedParams(spec, params);
    return new FormulaText(formulaAt(marked), marked).lines.join('; ');
  });
  const others = variants.flatMap((params, index) => {
    const name = Object.keys(spec.params).find(
      (each) => 'values' in spec.params[each] && params[each] !== variants[0][each],
    );
    return name === undefined || texts[index] === texts[0] ? [] : [`with ${name}=${params[name]}: ${texts[index]}`];
  });
  return [texts[0], ...others].join('\n');
}
