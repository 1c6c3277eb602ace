import type { Device } from '@opdiff/harness/device';
import { BackendAbsent, UsageError } from '@opdiff/harness/errors';
import { cached } from '@opdiff/harness/helpers';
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
import { PRECISION } from '../kernel-table.ts';
import { validateModule } from '../validate-module.ts';
import { type SupportAnswers, supportAnswers } from './answers.ts';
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

/** The declarations of an op that the client is asked about. A param that it does not list follows its `instead`. */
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

/** Has the client asked before the device's kernel table needs the answer. A named kernel is a built-in one. */
function askFirst(device: Device, answers: ReadonlyMap<string, SupportAnswers>): void {
  const support = device.support.bind(device);
  const prepare = device.prepare.bind(device);
  device.support = async (op, kernel, candidates) => {
    if (kernel === undefined) await answers.get(op)?.learn(candidates);
    return support(op, kernel, candidates);
  };
  device.prepare = async (program) => {
    for (const { op, kernel, params } of program.calls)
      if (kernel === undefined) await answers.get(op)?.learn([params]);
    return prepare(program);
  };
}

async function deviceOfClient(client: Client, source: string, options: ExecOptions): Promise<Device> {
  const label = `the hello of ${source}`;
  const [hello, specs] = await Promise.all([greet(client, 'backend', source, HELLO_RULES), options.specs]);
  const answers = new Map<string, SupportAnswers>();
  const names = specs.map(({ name }) => name);
  const kernels = opsIn(hello, label).map(([op, declared]) => {
    const spec = specs[names.indexOf(op)];
    if (spec === undefined) throw new FieldPlace(label).unknown('op', op, names);
    if (spec.operands === undefined)
      throw new UsageError(`${source} needs the spec of ${op} in its own process: give the spec's file path in specs`);
    const { accepts, params, precision, supports } = declared;
    const asked = supports
      ? answered(
          spec,
          declared,
          cached(answers, op, () => supportAnswers(client, op)),
        )
      : {};
    return [op, { accepts, params, precision, ...asked, run: forwardingKernel(client, spec) }];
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
