// The flags that say what a kernel on another machine takes, and how it computes.
import { type Command, InvalidArgumentError } from 'commander';

type Value = string | number | boolean;
export type Lists = Readonly<Record<string, readonly Value[]>>;
export type Pairs = Readonly<Record<string, Value>>;

function typed(text: string): Value {
  if (text === 'true' || text === 'false') return text === 'true';
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

/** `act_type=f32,bf16`. The flag may be given many times. */
export function lists(text: string, earlier: Lists = {}): Lists {
  const [, name, values] = /^(\w+)=([^=,]+(?:,[^=,]+)*)$/.exec(text.replace(/\s/g, '')) ?? [];
  if (name === undefined)
    throw new InvalidArgumentError('Give one NAME=VALUE,VALUE for each flag, such as act_type=f32,f16 or head_dim=64.');
  const before = Object.hasOwn(earlier, name) ? earlier[name] : [];
  return { ...earlier, [name]: [...new Set([...before, ...values.split(',').map(typed)])] };
}

/** `operands=f16,accumulate=f32`. The flag may be given many times. */
function pairs(text: string, earlier: Pairs = {}): Pairs {
  const all = { ...earlier };
  for (const pair of text.split(',')) {
    const [, key, value] = /^\s*(\w+)=(\w+)\s*$/.exec(pair) ?? [];
    if (key === undefined) throw new InvalidArgumentError('Give KEY=VALUE pairs, such as operands=f16,accumulate=f32.');
    if (Object.hasOwn(all, key)) throw new InvalidArgumentError(`${key} is given twice.`);
    all[key] = typed(value);
  }
  return all;
}

export function addArithmeticOptions(command: Command): Command {
  return command
    .option('--precision <key=value,…>', 'what the kernel computes in, such as operands=f16,accumulate=f32', pairs)
    .option('--gpu', "the kernel runs on a GPU, and gets a GPU's allowance for sin, cos and f16");
}
