import { BackendAbsent, BackendBroken, DeviceLost, messageOf, UsageError } from '@opdiff/harness/errors';
import { type Fields, fields, mustBe, type Rules, TEXT, validate } from '@opdiff/harness/validate';
import type { Frame } from '../remote/frame.ts';
import { type Client, ClientBroke } from './client.ts';

const HELLO_RULES: Rules = { name: TEXT, adapter: mustBe('a string', (value) => typeof value === 'string') };

/** An error in reply to the hello says what the machine lacks, unless it names an exception of the client's own. */
function refuseAbsent({ header: { error, name = 'BackendAbsent' } }: Frame): void {
  if (typeof error === 'string' && name === 'BackendAbsent') throw new BackendAbsent(error);
}

/** The way out of the usual causes of a client's end before its hello. */
function wayOut(ending: string): string {
  if (ending.startsWith('the client exited with status 0')) {
    return '\nIt must wait for requests: end it with backend.serve() in Python, or opdiff::serve in Rust';
  }
  const lacked = /ModuleNotFoundError: No module named '(\w+)/.exec(ending)?.[1];
  if (lacked === undefined) return '';
  return `\nInstall ${lacked}, or name a Python that has it, as in 'exec:.venv/bin/python my_backend.py'`;
}

/** A client that dies first is broken; one that does not speak the protocol is a mistake. */
export async function askHello(client: Client, role: 'backend' | 'engine', source: string): Promise<Fields> {
  try {
    const hello = { type: 'hello', role };
    return await client.request({ header: hello, observe: refuseAbsent, parse: ({ header }) => header });
  } catch (error) {
    if (error instanceof BackendAbsent) throw error;
    if (error instanceof ClientBroke) throw new UsageError(`${source}: ${error.message}`);
    if (!(error instanceof DeviceLost)) throw new BackendBroken(messageOf(error));
    throw new BackendBroken(`did not start: ${error.message}${wayOut(error.message)}`);
  }
}

/** The client's hello, checked by these rules besides those of every hello. */
export async function greet(client: Client, role: 'backend' | 'engine', source: string, rules: Rules): Promise<Fields> {
  const hello = await askHello(client, role, source);
  validate(hello, fields({ ...HELLO_RULES, ...rules }, { noun: 'field', others: 'with _' }), `the hello of ${source}`);
  return hello;
}
