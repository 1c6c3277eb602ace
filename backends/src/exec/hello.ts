import { BackendAbsent, BackendBroken, DeviceLost, messageOf, UsageError } from '@opdiff/harness/errors';
import { unknownName } from '@opdiff/harness/suggest';
import type { Frame } from '../remote/frame.ts';
import { type Client, ClientBroke } from './client.ts';

export type Fields = Readonly<Record<string, unknown>>;
type JsonType = 'string' | 'boolean' | 'object';
export type FieldTypes = Readonly<Record<string, JsonType>>;

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A field that starts with `_` is the client's own. Any other that is unknown is taken for a misspelling. */
export function checkFields(fields: Fields, types: FieldTypes, label: string): void {
  for (const [name, value] of Object.entries(fields).filter(([key]) => !key.startsWith('_'))) {
    if (!Object.hasOwn(types, name)) throw unknownName('field', name, Object.keys(types), `in ${label}`);
    if (typeof value !== types[name] || value === null) {
      throw new UsageError(`${name} in ${label} must be a JSON ${types[name]}, not ${JSON.stringify(value)}`);
    }
  }
}

/** An error in reply to the hello says what the machine lacks, unless it names an exception of the client's own. */
function refuseAbsent({ header: { error, name = 'BackendAbsent' } }: Frame): void {
  if (typeof error === 'string' && name === 'BackendAbsent') throw new BackendAbsent(error);
}

/** A client that dies first is broken; one that does not speak the protocol is a mistake. */
export async function greet(client: Client, role: 'backend' | 'engine', source: string): Promise<Fields> {
  try {
    const hello = { type: 'hello', role };
    return await client.request({ header: hello, observe: refuseAbsent, parse: ({ header }) => header });
  } catch (error) {
    if (error instanceof BackendAbsent) throw error;
    if (error instanceof ClientBroke) throw new UsageError(`${source}: ${error.message}`);
    throw new BackendBroken(error instanceof DeviceLost ? `did not start: ${error.message}` : messageOf(error));
  }
}
