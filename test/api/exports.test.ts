import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as opdiff from 'opdiff';
import * as plugin from 'opdiff/vitest';
import { expect, test } from 'vitest';
import { ROOT } from '../support/cli.ts';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');

/** Values and types, as the built declarations list them. */
function declaredNames(entry: string): string[] {
  const [, list] = /^export \{(.*)\};$/m.exec(read(`dist/${entry}.d.ts`));
  return list
    .split(',')
    .map((name) => name.trim().split(' ').at(-1))
    .sort();
}

const surface = () => ({
  'opdiff: values': Object.keys(opdiff).sort(),
  'opdiff: types': declaredNames('index').filter((name) => !(name in opdiff)),
  'opdiff: helpers': Object.entries({ param: opdiff.param, draw: opdiff.draw, bounds: opdiff.bounds }).flatMap(
    ([group, helpers]) => Object.keys(helpers).map((name) => `${group}.${name}`),
  ),
  'opdiff/vitest: values': Object.keys(plugin),
  'opdiff/vitest: types': declaredNames('vitest').filter((name) => !(name in plugin)),
});

test('the exports are those that were promised', () => {
  expect(surface()).toMatchSnapshot();
});

test('docs/library.md names each of them', () => {
  const page = read('docs/library.md');
  const names = Object.values(surface()).flat();
  expect(names.filter((name) => !new RegExp(`\`${name}\\b`).test(page))).toEqual([]);
});

test('importing opdiff loads no op, no backend and no other package', () => {
  const files = new Set(['./index.js']);
  let source = '';
  for (const file of files) {
    const text = read(join('dist', file));
    source += text;
    for (const [, imported] of text.matchAll(/^import (?:.* from )?"(.*)";$/gm)) {
      expect(imported).toMatch(/^(\.\/|node:)/);
      if (imported.startsWith('./')) files.add(imported);
    }
  }
  expect(files.size).toBeGreaterThan(1);
  expect(source).not.toMatch(/#region (ops\/src|backends\/src\/(cpu|host|webgpu|webgl))/);
});

test('defineBackend gives its argument', () => {
  const module = { ops: {} };
  expect(opdiff.defineBackend(module)).toBe(module);
});
