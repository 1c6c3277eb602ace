import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, runProgram, tempFolder } from './support/cli.ts';

const MAY_IMPORT = {
  harness: [],
  ops: ['harness'],
  backends: ['harness'],
  reports: ['harness'],
  ci: ['harness', 'reports'],
  'packages/checkpoints': ['harness'],
  'packages/engine': ['harness', 'ops', 'checkpoints'],
  'packages/contracts': ['harness', 'engine'],
  'packages/core': ['harness', 'ops', 'backends', 'reports', 'ci', 'checkpoints', 'engine', 'contracts'],
  'packages/cli': ['core'],
  'packages/vitest': ['core'],
  examples: [],
};
/** A folder of the harness may import those of its own and earlier tiers. */
const HARNESS_TIERS = [
  ['bounds', 'quant'],
  ['trial'],
  ['program', 'plan'],
  ['diagnose'],
  ['run'],
  ['simulate', 'bench'],
];
const RUN_IN_A_PAGE = ['harness', 'ops', 'packages/engine', 'packages/contracts'];
const WORKSPACES = Object.keys(MAY_IMPORT)
  .filter((folder) => folder !== 'examples')
  .map((folder) => folder.replace('packages/', ''));

function probesOf(folder: string, allowed: string[]) {
  return [
    ...WORKSPACES.map((name) => ({ line: `import { x } from '@opdiff/${name}/a/b';`, ok: allowed.includes(name) })),
    { line: `import { x } from '../../ops/src/index.ts';`, ok: false },
    { line: `import { x } from '../neighbour.ts';`, ok: true },
    { line: `import { x } from 'node:fs';`, ok: !RUN_IN_A_PAGE.includes(folder) },
    { line: `import { x } from 'opdiff';`, ok: folder === 'examples' },
    { line: `import { ALL_OPS } from '@opdiff/ops/index';`, ok: allowed.includes('ops') },
    { line: `await import('@opdiff/ops/a');`, ok: allowed.includes('ops') },
    { line: `import type { Ops } from '@opdiff/ops/index';`, ok: allowed.includes('ops') || folder === 'backends' },
  ].map((probe, index) => ({ ...probe, file: `${folder}/src/probe-${index}.ts` }));
}

function harnessProbes() {
  const folders = HARNESS_TIERS.flatMap((tier, rank) => tier.map((name) => ({ name, rank })));
  const pairs = folders.flatMap((from) =>
    folders.map((to) => ({
      file: `harness/src/${from.name}/to-${to.name}.ts`,
      line: `import { x } from '../${to.name}/a.ts';`,
      ok: to.rank <= from.rank,
    })),
  );
  return [
    ...pairs,
    { file: 'harness/src/top.ts', line: `import { x } from './trial/a.ts';`, ok: false },
    { file: 'harness/src/ping.ts', line: `import { x } from './pong.ts'; export const y = () => x;`, ok: false },
    { file: 'harness/src/pong.ts', line: `import { y } from './ping.ts'; export const x = () => y;`, ok: false },
  ];
}

test('lint refuses every import against the directions, and no other', async () => {
  const probes = Object.entries(MAY_IMPORT)
    .flatMap(([folder, allowed]) => probesOf(folder, allowed))
    .concat(harnessProbes());
  const config = { ...JSON.parse(readFileSync(join(ROOT, 'biome.json'), 'utf8')), vcs: undefined };
  const files = Object.fromEntries(probes.map(({ file, line }) => [file, line]));
  const cwd = tempFolder({ ...files, 'biome.json': JSON.stringify(config) });
  const biome = join(ROOT, 'node_modules/.bin/biome');
  const { stdout } = await runProgram(biome, ['lint', '--reporter=github', '--max-diagnostics=none'], { cwd });
  const errors = stdout
    .split('\n')
    .filter((line) => /^::error title=\S*(noRestrictedImports|noNodejsModules|noImportCycles)/.test(line));
  const misjudged = probes.filter(({ file, ok }) => ok === errors.some((error) => error.includes(`${file},`)));
  expect(misjudged).toEqual([]);
});
