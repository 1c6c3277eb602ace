import { join } from 'node:path';
import { savePreset } from '@opdiff/core/models/open';
import { PRESETS } from '@opdiff/engine/presets/configs';
import { presetModel } from '@opdiff/engine/presets/preset';
import { expect, test } from 'vitest';
import { ROOT, runProgram, tempFolder } from '../support/cli.ts';
import { findTransformers } from '../support/toolchains.ts';
import { compare, failedNames, readTensors } from './support.ts';

const python = findTransformers();
const TINY = Object.keys(PRESETS).filter((name) => name.endsWith('-tiny'));

test.skipIf(!python)(
  'write_stages records transformers under the names that --compare judges',
  async () => {
    const root = tempFolder();
    const folders = await Promise.all(TINY.map((model) => savePreset({ model }, join(root, model))));
    const env = { PYTHONPATH: join(ROOT, 'clients/python'), PYTHONDONTWRITEBYTECODE: '1', HF_HUB_OFFLINE: '1' };
    const script = join(import.meta.dirname, 'transformers-stages.py');
    const { status, stderr } = await runProgram(python, [script, ...folders], { env });
    expect(status, stderr).toBe(0);

    for (const [index, model] of folders.entries()) {
      const judge = (name: string, precision = 'f32') =>
        compare({ model, compare: join(model, `${name}.stages`), precision });
      const { results } = await judge('f32');
      const passed = results.filter((result) => result.status === 'pass').map(({ name }) => name);
      const written = [...(await readTensors(join(model, 'f32.stages'))).keys()].filter((name) => name !== 'input_ids');
      expect(passed, model).toEqual(expect.arrayContaining(written));
      expect(failedNames(await judge('bf16', 'bf16')), model).toEqual([]);
      const last = presetModel({ name: TINY[index] }).layers.at(-1);
      expect(failedNames(await judge('spoilt'))[0], model).toBe(`layers.${last}.mixer_norm`);
    }
  },
  300_000,
);
