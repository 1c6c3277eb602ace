import type { Device } from '@opdiff/harness/device';
import { BackendAbsent, UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Params } from '@opdiff/harness/params';
import {
  FieldPlace,
  type Fields,
  FLAG,
  fields,
  listOf,
  OBJECT,
  type Rules,
  TEXT,
  tableOf,
} from '@opdiff/harness/validate';
import type { HostModule } from '../host/kernel.ts';
import { completePrecision, PRECISION } from '../kernel-table.ts';
import type { Declarations, Taken } from '../module.ts';
import { validateModule } from '../validate-module.ts';
import { SupportAnswers } from './answers.ts';
import { Client, type ClientOptions } from './client.ts';
import { greet } from './hello.ts';
import { forwardingKernel } from './kernel.ts';
import { commandOf } from './source.ts';

const SHARED_RULES: Rules = { accepts: OBJECT, precision: PRECISION, supports: FLAG };
const OP = fields({ params: OBJECT, ...SHARED_RULES }, { noun: 'field', others: 'with _' });
const HELLO_RULES: Rules = {
  ops: (ops, place) => (Array.isArray(ops) ? listOf(TEXT, 'a list of ops', 0) : tableOf(() => OP))(ops, place),
  gpu: FLAG,
  ...SHARED_RULES,
};

export interface ExecOptions extends ClientOptions {
  /** They load while the client starts. */
  readonly specs: Promise<readonly OpSpec[]>;
  /** Makes a device of the module whose kernels forward to the client. */
  deviceOf(module: HostModule): Promise<Device>;
}

/** Each op's declarations, with the backend's `precision` and `supports` where it has none of its own. */
function opsIn({ ops = {}, precision, supports }: Fields, label: string): [string, Fields][] {
  const entries = Array.isArray(ops) ? ops.map((op) => [op, {}] as const) : Object.entries(ops as Fields);
  if (entries.length === 0) throw new UsageError(`${label} has no ops. List at least one: "ops": ["matvec"]`);
  return entries.map(([op, declared]) => [op, { precision, supports, ...(declared as Fields) }]);
}

/** The client's lists, and for each other param what its answers put in place of the one that was asked about. */
function paramsOf(
  { name: op, params: table }: OpSpec,
  declared: Fields,
  answers: SupportAnswers,
): Record<string, Taken> {
  const asked = declared.supports ? Object.keys(table).filter((name) => table[name].kind !== 'convention') : [];
  const answered = asked.map((name) => [
    name,
    (params: Params) => Object(answers.of(op, params)).instead?.[name] ?? params[name],
  ]);
  return { ...Object.fromEntries(answered), ...(declared.params as Fields) };
}

function declarationsOf(op: string, declared: Fields, answers: SupportAnswers, label: string): Declarations {
  const usual = completePrecision(declared.precision, label);
  return {
    accepts: declared.accepts as Declarations['accepts'],
    supports(params: Params) {
      const answer = answers.of(op, params);
      if (typeof answer === 'object' && answer.absent !== undefined) throw new BackendAbsent(answer.absent);
      return typeof answer === 'string' ? answer : true;
    },
    precision(params: Params) {
      const answer = answers.of(op, params);
      return typeof answer === 'object' ? answer : usual;
    },
  };
}

/** Has the client asked before the device's kernel table needs the answer. A named kernel is a built-in one. */
function askFirst(device: Device, answers: SupportAnswers): void {
  const support = device.support.bind(device);
  const prepare = device.prepare.bind(device);
  device.support = async (op, kernel, candidates) => {
    if (kernel === undefined) await answers.learn(op, candidates);
    return support(op, kernel, candidates);
  };
  device.prepare = async (program) => {
    for (const { op, kernel, params } of program.calls) if (kernel === undefined) await answers.learn(op, [params]);
    return prepare(program);
  };
}

async function deviceOfClient(client: Client, source: string, options: ExecOptions): Promise<Device> {
  const label = `the hello of ${source}`;
  const [hello, specs] = await Promise.all([greet(client, 'backend', source, HELLO_RULES), options.specs]);
  const ops = opsIn(hello, label);
  const answers = new SupportAnswers(
    client,
    ops.filter(([, { supports }]) => supports).map(([op]) => op),
  );
  const names = specs.map(({ name }) => name);
  const kernels = ops.map(([op, declared]) => {
    const spec = specs[names.indexOf(op)];
    if (spec === undefined) throw new FieldPlace(label).unknown('op', op, names);
    if (spec.operands === undefined)
      throw new UsageError(`${source} needs the spec of ${op} in its own process: give the spec's file path in specs`);
    const params = paramsOf(spec, declared, answers);
    return [op, { ...declarationsOf(op, declared, answers, label), params, run: forwardingKernel(client, spec) }];
  });
  const { name = commandOf(source), accepts, adapter = commandOf(source), gpu } = hello;
  const module = { name, accepts, ops: Object.fromEntries(kernels), teardown: () => client.close() };
  const device = await options.deviceOf(validateModule(module, label, specs) as HostModule);
  Object.assign(device.info, { adapter, gpu });
  askFirst(device, answers);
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
