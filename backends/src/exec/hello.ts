import { BackendAbsent, DeviceLost, messageOf, UsageError } from '@opdiff/harness/errors';
import { unknownName } from '@opdiff/harness/suggest';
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

/** A client that cannot start is absent; one that does not speak the protocol is a mistake. */
export async function greet(client: Client, role: 'backend' | 'engine', source: string): Promise<Fields> {
  try {
    return await client.request({ header: { type: 'hello', role }, parse: ({ header }) => header });
  } catch (error) {
    if (error instanceof ClientBroke) throw new UsageError(`${source}: ${error.message}`);
    throw new BackendAbsent(error instanceof DeviceLost ? `did not start: ${error.message}` : messageOf(error));
  }
}
