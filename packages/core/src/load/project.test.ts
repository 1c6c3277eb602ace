import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tempFolder } from '../../../../test/support/cli.ts';
import { loadProject } from './project.ts';

function load(content: string | Uint8Array) {
  return loadProject({ config: join(tempFolder({ 'c.json': content }), 'c.json'), startsBackends: true });
}

const SAVED = '\ufeff{\r\n  // ours\r\n  "seed": 7,\r\n}\r\n';

test('a config with a BOM, CRLF, a comment and a trailing comma loads', async () => {
  expect((await load(SAVED)).config.seed).toBe(7);
});

test.each([Buffer.from(SAVED, 'utf16le'), Buffer.from('{} // café', 'latin1')])(
  'a config in another encoding is refused with the cause',
  async (bytes) => {
    await expect(load(bytes)).rejects.toThrow(/c\.json is not UTF-8 text\. .*UTF-16.*save it as UTF-8/);
  },
);

test.each([
  ['{\n  // ours\n  "backend": ["cpu"],\n}', /c.json:3:3: unknown key "backend". Did you mean "backends"/],
  ['{ "seed": 1.5 }', /c.json:1:3: seed must be a whole number/],
  ['{ "backends": ["webgpo"] }', /c.json:1:16: unknown backend "webgpo". Did you mean "webgpu"/],
  ['{ "backends": ["cpu"], "require": ["webgpu"] }', /c.json:1:36: unknown backend "webgpu" in require/],
  ['{ "ops": ["rope", "matvek"] }', /c.json:1:19: unknown op "matvek". Did you mean "matvec"/],
  ['{ "schema": 2 }', /Upgrade opdiff/],
])('the config %j is refused', async (text, message) => {
  await expect(load(text)).rejects.toThrow(message);
});
