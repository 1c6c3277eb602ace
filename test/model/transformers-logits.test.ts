/** The reference against what transformers gave for our own presets: see transformers-logits.py. */
import { readFileSync } from 'node:fs';
import { checkpointModel } from '@opdiff/engine/load';
import { PRESETS } from '@opdiff/engine/presets/configs';
import { predict } from '@opdiff/engine/reference';
import { relativeError } from '@opdiff/harness/program/span';
import { expect, test } from 'vitest';
import { inMemory, presetParts } from './support.ts';

const { prompt, cases } = JSON.parse(readFileSync(new URL('transformers-logits.json', import.meta.url), 'utf8'));

test.each(cases)('$preset with $keys gives the logits of transformers', async ({ preset, keys, logits }) => {
  const { config, tensors } = await presetParts(preset);
  const [step] = await predict(checkpointModel(inMemory({ ...config, ...keys }, tensors)), prompt, 1);
  expect(relativeError(step.logits.subarray(0, logits.length), Float64Array.from(logits))).toBeLessThan(2e-5);
});

test('every tiny preset has its logits', () => {
  const tiny = Object.keys(PRESETS).filter((name) => name.endsWith('-tiny'));
  expect(new Set(cases.map(({ preset }) => preset))).toEqual(new Set(tiny));
});
