import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { zeroTensor } from '@opdiff/harness/tensor';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../../../test/support/cli.ts';
import { writeGguf } from './gguf/write.ts';
import { openCheckpoint } from './open.ts';
import { writeSafetensors } from './safetensors/write.ts';

const TENSORS = [{ name: 'w', dtype: 'f32', shape: [2], load: () => zeroTensor('f32', [2]) }] as const;
const MODEL = { 'general.architecture': 'qwen3' };
const PROJECTOR = { 'general.architecture': 'clip' };

async function withGgufs(ggufs: Record<string, Record<string, string>>, others = {}): Promise<string> {
  const folder = tempFolder(others);
  for (const [name, metadata] of Object.entries(ggufs)) await writeGguf(join(folder, name), metadata, TENSORS);
  return folder;
}

/** What a path in the folder leads to, once its tensor has been read. */
async function opened(folder: string, path = ''): Promise<string> {
  const checkpoint = await openCheckpoint(join(folder, path));
  expect(await checkpoint.read('w')).toEqual(TENSORS[0].load());
  await checkpoint.close();
  return relative(folder, checkpoint.path);
}

async function refusal(folder: string, path = ''): Promise<string> {
  const error = await opened(folder, path).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  return error.message;
}

describe("Hugging Face's cache", () => {
  async function cache(revisions: string[], refs = {}): Promise<string> {
    const folder = tempFolder({ 'blobs/c0': '{}', ...refs });
    await writeSafetensors(join(folder, 'blobs/d1'), TENSORS);
    for (const revision of revisions) {
      mkdirSync(join(folder, 'snapshots', revision), { recursive: true });
      symlinkSync('../../blobs/c0', join(folder, 'snapshots', revision, 'config.json'));
      symlinkSync('../../blobs/d1', join(folder, 'snapshots', revision, 'model.safetensors'));
    }
    return folder;
  }

  test('gives the revision of refs/main, or the only one, or the one that is named', async () => {
    const folder = await cache(['aa', 'bb', 'cc'], { 'refs/main': 'bb\r\n', 'refs/old': 'aa' });
    expect(await opened(folder)).toBe('snapshots/bb');
    expect(await opened(folder, 'snapshots/cc/model.safetensors')).toBe('snapshots/cc');
    expect(await opened(await cache(['aa'], { 'snapshots/.DS_Store': 'x' }))).toBe('snapshots/aa');
  });

  test('names the revisions where refs/main does not decide', async () => {
    expect(await refusal(await cache(['aa', 'bb']))).toMatch(/several revisions.*: snapshots\/aa, snapshots\/bb. Name/);
    expect(await refusal(await cache(['aa'], { 'refs/main': 'bb' }))).toMatch(
      /refs\/main points to "snapshots\/bb", which is missing.*: snapshots\/aa$/,
    );
  });

  test('names the folders of its models, and those of their quantizations', async () => {
    const hub = await withGgufs(
      { 'models--a--b/snapshots/aa/Q4_0/m.gguf': MODEL, 'models--a--b/snapshots/aa/Q8_0/m.gguf': MODEL },
      { 'models--a--c/snapshots/bb/config.json': '{}', 'version.txt': '1' },
    );
    expect(await refusal(hub)).toMatch(/Name the folder to use: models--a--b, models--a--c$/);
    expect(await refusal(hub, 'models--a--b')).toMatch(/aa is no checkpoint.*: Q4_0, Q8_0$/);
  });
});

describe('a folder of GGUF files', () => {
  const COMPANIONS = { 'm.mmproj-f16.gguf': PROJECTOR, 'imatrix.gguf': { 'general.type': 'imatrix' } };

  test('gives the model, and not what is published beside it', async () => {
    const litter = { '._m.gguf': 'x', 'mmproj-F16.gguf': 'version https://git-lfs' };
    expect(await opened(await withGgufs({ ...COMPANIONS, 'm.gguf': MODEL }, litter))).toBe('m.gguf');
  });

  test('names the choices, a damaged one too', async () => {
    const folder = await withGgufs({ ...COMPANIONS, 'm-Q4_0.gguf': MODEL }, { 'm-Q8_0.gguf': 'GG' });
    expect(await refusal(folder)).toMatch(/several files of weights: m-Q4_0.gguf, m-Q8_0.gguf. Name/);
  });

  test('is refused for a projector alone', async () => {
    const folder = await withGgufs(COMPANIONS);
    expect(await refusal(folder)).toMatch(/no .gguf file of a language model/);
    expect(await refusal(folder, 'm.mmproj-f16.gguf')).toMatch(/f16.gguf holds a vision or audio projector/);
  });
});

describe("Ollama's store", () => {
  const LIBRARY = 'manifests/registry.ollama.ai/library';
  const manifest = (digests: Record<string, unknown>): string =>
    JSON.stringify({
      layers: Object.entries(digests).map(([kind, digest]) => ({
        mediaType: `application/vnd.ollama.image.${kind}`,
        digest,
      })),
    });
  const store = (digests: Record<string, unknown>): Promise<string> =>
    withGgufs(
      { 'blobs/sha256-0a': PROJECTOR, 'blobs/sha256-1b': MODEL, 'blobs/sha256-3d-partial': MODEL },
      { 'blobs/sha256-2c': '{{ .Prompt }}', [`${LIBRARY}/qwen3/0.6b`]: manifest(digests) },
    );

  test.each(['', 'blobs', 'blobs/sha256-1b', `${LIBRARY}/qwen3/0.6b`])('gives its model from "%s"', async (path) => {
    const folder = await store({ projector: 'sha256:0a', model: 'sha256:1b', template: 'sha256:2c' });
    expect(await opened(folder, path)).toBe('blobs/sha256-1b');
  });

  test('names its models where it has several', async () => {
    const folder = await store({ model: 'sha256:1b' });
    writeFileSync(join(folder, LIBRARY, 'qwen3/4b'), manifest({ model: 'sha256:4e' }));
    expect(await refusal(folder)).toMatch(/several models: manifests.*qwen3\/0.6b, manifests.*qwen3\/4b. Name/);
    expect(await refusal(folder, `${LIBRARY}/qwen3/4b`)).toMatch(/cannot read .*blobs\/sha256-4e/);
  });

  test.each([
    [{ template: 'sha256:2c' }, /0.6b: key "layers" must hold the digest/],
    [{ model: 7 }, /0.6b: key "layers" must hold the digest/],
    [{ model: 'sha256:1b', adapter: 'sha256:0a' }, /lists an adapter.*Name .*sha256-1b/],
  ])('refuses a manifest of %j', async (digests, message) => {
    expect(await refusal(await store(digests))).toMatch(message);
  });
});
