import { existsSync, linkSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FrameReader } from '@opdiff/backends/remote/frame';
import { readJsonFile } from '@opdiff/checkpoints/json';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { checkFiles } from '@opdiff/core/commands/command-files';
import { failureSaver } from '@opdiff/core/suites/saved-case';
import { Document } from '@opdiff/reports/document';
import { writeReports } from '@opdiff/reports/write';
import { describe, expect, test, vi } from 'vitest';
import { CLI, runCli, runProgram, startCli, tempFolder } from './support/cli.ts';
import { hostileReport, sampleReport, sampleResult } from './support/reports.ts';

const REPORT = JSON.stringify(sampleReport([sampleResult()]));
const ONE_CASE = 'run --backend cpu --case silu_mul';

function contentsOf(folder: string): Record<string, string> {
  return Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'latin1')]));
}

/** Runs a line of sh, in which `opdiff` is the built command. */
function shell(line: string, cwd: string) {
  return runProgram('sh', ['-c', `opdiff() { "$0" "$CLI" "$@"; }; ${line}`, process.execPath], { cwd, env: { CLI } });
}

describe('an output', () => {
  test('replaces its own format and empty files, and nothing else', async () => {
    const folder = tempFolder({
      figures: JSON.stringify({ ...sampleReport([]), kind: 'bench' }),
      empty: '',
      package: '{"name": "mine", "results": []}',
      notes: '## opdiff: what I found\n\nIt works.\n',
      otherJunit: '<?xml version="1.0"?>\n<testsuites name="vitest tests"/>',
      page: '<!doctype html><title>opdiff: notes</title>',
    });
    const at = (name: string) => join(folder, name);
    const formats = ['json', 'junit', 'markdown', 'html'];
    await writeReports(hostileReport(), Object.fromEntries(formats.map((format) => [format, at(format)])));
    await writeSafetensors(at('dump'), [], { opdiff_stages: '1', model: 'qwen3-tiny' });
    await writeSafetensors(at('stages'), [], { opdiff_stages: '1' });
    await writeSafetensors(at('weights'), [], { format: 'pt' });
    const before = contentsOf(folder);
    for (const flag of [...formats, 'figures', 'dump']) {
      for (const name of Object.keys(before)) {
        const check = expect(checkFiles({ [flag]: at(name) }), `${flag} over ${name}`);
        if (name === flag || name === 'empty') await check.resolves.toBeUndefined();
        else await check.rejects.toThrow('opdiff did not write in this format');
      }
    }
    expect(contentsOf(folder)).toEqual(before);
  });

  test('is no input, under any name', async () => {
    const folder = tempFolder({
      'r.json': REPORT,
      'k.ts': `export { default } from './inner.ts';`,
      'inner.ts': `import r from './r.json'; import text from './empty.glsl?raw'; export default { r, text };`,
      'empty.glsl': '',
    });
    const [report, module] = [join(folder, 'r.json'), join(folder, 'k.ts')];
    symlinkSync('r.json', join(folder, 'soft'));
    linkSync(report, join(folder, 'hard'));
    for (const files of [
      ...['soft', 'hard', './r.json', 'absent/../r.json'].map((name) => ({
        json: `${folder}/${name}`,
        inputs: [report],
      })),
      { json: report, backend: [module] },
      { html: join(folder, 'empty.glsl'), opModule: [module] },
      { json: report, backend: [`exec:python3 client.py --table="${report}"`] },
      { dump: join(folder, 'model.safetensors'), models: [folder] },
    ]) {
      await expect(checkFiles(files), JSON.stringify(files)).rejects.toThrow('is an input of this command');
    }
    await checkFiles({ json: report, dump: join(folder, 'stages.safetensors'), models: [folder] });
  });

  test('is no other output, though neither exists yet', async () => {
    const folder = tempFolder();
    const [file, link] = [join(folder, 'out'), join(folder, 'link')];
    symlinkSync('out', link);
    for (const files of [
      { json: file, html: link },
      { json: file, dump: file },
      { json: file, junit: join(file, 'junit.xml') },
      { json: file, saveFailures: file },
      { json: join(file, 'config.json'), save: link },
    ]) {
      await expect(checkFiles(files), JSON.stringify(files)).rejects.toThrow('both name');
    }
    await checkFiles({ json: '/dev/null', html: '/dev/null' });
    expect(readdirSync(folder)).toEqual(['link']);
  });

  test('of --save-failures replaces only saved cases', async () => {
    const folder = tempFolder({ 'model.safetensors': 'mine' });
    const path = join(folder, 'k-matvec-0123abcd.safetensors');
    await writeSafetensors(path, [], { format: 'opdiff-case' });
    await failureSaver(folder, ['matvec'], 0);
    writeFileSync(path, 'mine');
    await expect(failureSaver(folder, ['matvec'], 0)).rejects.toThrow(`--save-failures would replace ${path}`);
  });

  test.each([
    ['report r.json --json ./r.json', /is an input/],
    ['gate silu_mul --backend cpu --update --json opdiff.expectations.json', /is an input/],
    ['model qwen3 --save saved --dump notes', /did not write/],
    ['bench --backend cpu --case silu_mul --json r.json', /did not write/],
    ['mutants silu_mul --json r.json', /did not write/],
  ])('is refused before `%s` writes anything', async (line, message) => {
    const files = { 'r.json': REPORT, notes: 'mine' };
    const cwd = tempFolder(files);
    expect(await runCli(line.split(' '), { cwd })).toMatchObject({
      status: 2,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
    expect(contentsOf(cwd)).toEqual(files);
  });

  test('to stdout has it alone, and keeps what a log holds already', async () => {
    const cwd = tempFolder({ log: 'before\n' });
    const { status, stderr } = await shell(`opdiff ${ONE_CASE} --json /dev/stdout >> log`, cwd);
    const [, json] = /^before\n(.*)$/s.exec(contentsOf(cwd).log);
    expect([status, JSON.parse(json).summary.pass]).toEqual([0, 1]);
    expect(stderr).toContain('1 passed');
  });
});

describe('a write that is cut short', () => {
  test.each([`${ONE_CASE} --html page.html`, 'model qwen3 --save new/model', 'init wgsl'])(
    'by a size limit leaves nothing of `%s`',
    async (line) => {
      const cwd = tempFolder();
      const { status, stderr } = await shell(`ulimit -f 1; opdiff ${line}`, cwd);
      expect([status, readdirSync(cwd)]).toEqual([2, []]);
      expect(stderr).toMatch(/^error: cannot write .*file too large\n$/);
    },
  );

  test('by a signal leaves no folder', async () => {
    const cwd = tempFolder();
    const { child, finished } = startCli(['model', 'qwen3-0.6b', '--save', 'new/model'], { cwd });
    await vi.waitUntil(() => existsSync(join(cwd, 'new/model')), { timeout: 120_000 });
    child.kill('SIGTERM');
    expect([(await finished).signal, readdirSync(cwd)]).toEqual(['SIGTERM', []]);
  });

  test('on stdout is exit 2', async () => {
    const { status, stderr } = await shell('ulimit -f 1; opdiff list > ops.txt', tempFolder());
    expect([status, stderr]).toEqual([2, expect.stringMatching(/^error: cannot write to stdout: .*\n$/)]);
  });
});

describe('JSON', () => {
  const nested = (depth: number) => `{"a":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`;
  const readers = {
    document: async (json: string) => Document.parse('f', json).refuseRepeatedKeys(),
    config: (json: string) => readJsonFile(join(tempFolder({ f: json }), 'f')),
    frame: async (json: string) =>
      new FrameReader(() => {}).push(
        Buffer.concat([Buffer.from('OPD\x01'), Buffer.from(Uint32Array.of(json.length).buffer), Buffer.from(json)]),
      ),
  };

  test.each(Object.entries(readers))(
    'in a %s nests 100 deep, and brackets in strings do not count',
    async (_, read) => {
      await read(nested(100));
      await read(JSON.stringify({ text: `\\"${'['.repeat(200)}` }));
      for (const depth of [101, 100_000]) await expect(read(nested(depth))).rejects.toThrow('more than 100 deep');
    },
  );

  test('in a safetensors header has the same limit', async () => {
    const json = nested(101);
    const f = Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), Buffer.from(json)]);
    await expect(openSafetensors(join(tempFolder({ f }), 'f'))).rejects.toThrow('more than 100 deep');
  });

  test('has the limit whatever its comments and errors', () => {
    expect(Document.parse('f', `/*/ ${'['.repeat(200)} */ [1] // ${'{'.repeat(200)}`).value).toEqual([1]);
    expect(() => Document.parse('f', `// "\n${nested(101)}`)).toThrow(/^f:2:105: .*more than 100 deep/);
    expect(Document.parse('f', `// "\n${nested(100)}`).value).toEqual(JSON.parse(nested(100)));
    expect(() => Document.parse('f', '['.repeat(100_000))).toThrow(/^f:1:101: .*more than 100 deep/);
    expect(() => Document.parse('f', '[},'.repeat(100_000))).toThrow(/^f:1:2: not valid JSON/);
  });
});
