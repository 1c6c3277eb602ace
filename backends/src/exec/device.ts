import { CONVENTIONS } from '@opdiff/harness/conventions';
import type { Device } from '@opdiff/harness/device';
import { BackendAbsent, UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { type Params, type ParamTable, size } from '@opdiff/harness/params';
import {
  FieldPlace,
  type Fields,
  FLAG,
  fields,
  listOf,
  OBJECT,
  type Rule,
  type Rules,
  TEXT,
  tableOf,
} from '@opdiff/harness/validate';
import type { HostModule } from '../host/kernel.ts';
import { PRECISION } from '../kernel-table.ts';
import { validateModule } from '../validate-module.ts';
import { type SupportAnswers, supportAnswers } from './answers.ts';
import { Client, type ClientOptions } from './client.ts';
import { greet } from './hello.ts';
import { KeptCopies } from './kept.ts';
import { forwardingKernel } from './kernel.ts';
import { commandOf } from './source.ts';

const SHARED_RULES: Rules = { accepts: OBJECT, precision: PRECISION, supports: FLAG };
const KERNEL = fields(
  { name: TEXT, params: OBJECT, packs: FLAG, traced: listOf(TEXT, 'a list of axes', 0), ...SHARED_RULES },
  { noun: 'field', others: 'with _' },
);
const OP: Rule = (op, place) =>
  (Array.isArray(op) ? listOf(KERNEL, 'a list of one or more kernels') : KERNEL)(op, place);
const HELLO_RULES: Rules = {
  ops: (ops, place) => (Array.isArray(ops) ? listOf(TEXT, 'a list of ops', 0) : tableOf(() => OP))(ops, place),
  gpu: FLAG,
  guards: FLAG,
  keeps: FLAG,
  timer: TEXT,
  ...SHARED_RULES,
};

/** A kernel that wants `supports` requests. */
interface Asked {
  readonly op: string;
  readonly name: string | undefined;
  readonly answers: SupportAnswers;
}

export interface ExecOptions extends ClientOptions {
  /** They load while the client starts. */
  readonly specs: Promise<readonly OpSpec[]>;
  /** Makes a device of the module whose kernels forward to the client. */
  deviceOf(module: HostModule, traced: readonly OpSpec[]): Promise<Device>;
}

/** Each op's kernels, with the backend's `precision` and `supports` where they have none of their own. */
function opsIn({ ops = {}, precision, supports, keeps }: Fields, label: string): [string, Fields[]][] {
  const entries = Array.isArray(ops) ? ops.map((op) => [op, {}] as const) : Object.entries(ops as Fields);
  if (entries.length === 0) throw new UsageError(`${label} has no ops. List at least one: "ops": ["matvec"]`);
  return entries.map(([op, entry]) => {
    const kernels = [entry].flat() as Fields[];
    if (!keeps && kernels.some(({ packs }) => packs)) {
      throw new UsageError(`ops.${op} in ${label} has "packs", so the client must keep its weights: add "keeps": true`);
    }
    return [op, kernels.map((declared) => ({ precision, supports, ...declared }))];
  });
}

/** As much of a traced op as it takes to check the hello. Its formula is asked for elsewhere, by the process that judges. */
function tracedOutline(name: string, axes: readonly string[]): OpSpec {
  const sizes = Object.fromEntries(axes.map((axis) => [axis, size(axis, { default: 1, drawUpTo: 1 })]));
  const params: ParamTable = { ...sizes, act_type: CONVENTIONS.act_type, strided: CONVENTIONS.strided };
  return { name, params, families: {} } as OpSpec;
}

/** The declarations of a kernel that the client is asked about. A param that it does not list follows its `instead`. */
function answered({ params: table }: OpSpec, declared: Fields, answers: SupportAnswers): Fields {
  const asked = Object.keys(table).filter((name) => table[name].kind !== 'convention');
  const taken = asked.map((name) => [
    name,
    (params: Params) => Object(answers.of(params)).instead?.[name] ?? params[name],
  ]);
  return {
    params: { ...Object.fromEntries(taken), ...(declared.params as Fields) },
    supports(params: Params) {
      const answer = answers.of(params);
      if (typeof answer === 'object' && answer.absent !== undefined) throw new BackendAbsent(answer.absent);
      return typeof answer === 'string' ? answer : true;
    },
    precision(params: Params) {
      const answer = answers.of(params);
      return typeof answer === 'object' ? answer : declared.precision;
    },
  };
}

/** Has the client asked before the device's kernel table needs the answer. A call without a kernel may go to any. */
function askFirst(device: Device, asked: readonly Asked[]): void {
  const learn = async (op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<void> => {
    const meant = asked.filter((each) => each.op === op && (kernel === undefined || each.name === kernel));
    for (const { answers } of meant) await answers.learn(candidates);
  };
  const support = device.support.bind(device);
  const prepare = device.prepare.bind(device);
  device.support = async (op, kernel, candidates) => {
    await learn(op, kernel, candidates);
    return support(op, kernel, candidates);
  };
  device.prepare = async (program) => {
    for (const { op, kernel, params } of program.calls) await learn(op, kernel, [params]);
    return prepare(program);
  };
}

async function deviceOfClient(client: Client, source: string, options: ExecOptions): Promise<Device> {
  const label = `the hello of ${source}`;
  const [hello, known] = await Promise.all([greet(client, 'backend', source, HELLO_RULES), options.specs]);
  const ops = opsIn(hello, label);
  const traced = ops.flatMap(([op, [{ traced: axes }]]) => (axes ? tracedOutline(op, axes as string[]) : []));
  const specs = [...traced, ...known];
  const guards = hello.guards === true;
  const shared = {
    client,
    guards,
    hasTimer: hello.timer !== undefined,
    copies: hello.keeps ? new KeptCopies() : undefined,
  };
  const asked: Asked[] = [];
  const kernelOf = (spec: OpSpec, declared: Fields): Fields => {
    const { accepts, params, precision, supports } = declared;
    const [op, name, packs] = [spec.name, declared.name as string | undefined, declared.packs === true];
    const run = forwardingKernel({ ...shared, op, name, packs });
    // The client does the packing. This `pack` only tells the device that there is one.
    const kernel = { name, accepts, params, precision, run, pack: packs ? () => {} : undefined };
    if (!supports) return kernel;
    const answers = supportAnswers(client, op, name);
    asked.push({ op, name, answers });
    return { ...kernel, ...answered(spec, declared, answers) };
  };
  const names = specs.map(({ name }) => name);
  const kernels = ops.map(([op, declarations]) => {
    const spec = specs[names.indexOf(op)];
    if (spec === undefined) throw new FieldPlace(label).unknown('op', op, names);
    return [op, declarations.map((declared) => kernelOf(spec, declared))];
  });
  const { name = commandOf(source), accepts, adapter = commandOf(source), gpu } = hello;
  const module = { name, accepts, ops: Object.fromEntries(kernels), teardown: () => client.close() };
  const device = await options.deviceOf(validateModule(module, label, specs) as HostModule, traced);
  Object.assign(device.info, {
    adapter,
    gpu,
    client: { guards, timer: hello.timer, traced: traced.map(({ name }) => name) },
  });
  askFirst(device, asked);
  return device;
}

/** Starts the command of `exec:COMMAND`, and gives a device whose kernels are that client's. */
export async function createExecDevice(source: string, options: ExecOptions): Promise<Device> {
  const client = new Client(commandOf(source), options);
  try {
    return await deviceOfClient(client, source, options);
  } catch (error) {
    await client.close(true);
    throw error;
  }
}
