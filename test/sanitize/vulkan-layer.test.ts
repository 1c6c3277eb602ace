// Khronos's validation layer finds races in workgroup memory by other means. It misses a barrier of the wrong kind.
import { existsSync } from 'node:fs';
import { lavapipeManifests } from '@opdiff/backends/webgpu/drivers';
import { expect, test } from 'vitest';
import { runForReport, tempFolder } from '../support/cli.ts';
import { RACY, rmsNormModule, TREE } from './rms-norms.ts';

const LAYER = {
  name: 'VK_LAYER_KHRONOS_validation',
  library_path: '/usr/lib/chromium/libVkLayer_khronos_validation.so',
};
const MANIFEST = {
  file_format_version: '1.2.0',
  layer: { ...LAYER, type: 'GLOBAL', api_version: '1.4.0', implementation_version: '1', description: 'validation' },
};

test.for([
  ['no race', TREE, false],
  ['a race after the store', RACY['after the store'], true],
  ['a race in the tree', RACY['in the tree'], true],
  ['a race before reuse', RACY['before reuse'], true],
])('the Vulkan layer and the checking adapter both find %s', async ([, shader, races], { skip }) => {
  const [driver] = lavapipeManifests();
  if (driver === undefined || !existsSync(LAYER.library_path))
    skip("it needs lavapipe, and Debian's Chromium for the layer");
  const cwd = tempFolder({ 'mine.mjs': rmsNormModule({ shader }), 'layer.json': JSON.stringify(MANIFEST) });
  const env = {
    VK_ICD_FILENAMES: driver,
    VK_LAYER_PATH: cwd,
    VK_INSTANCE_LAYERS: LAYER.name,
    VK_LAYER_VALIDATE_CORE: '0',
    VK_LAYER_GPUAV_ENABLE: '1',
    VK_LAYER_GPUAV_SHARED_MEMORY_DATA_RACE: '1',
  };
  const { report, stderr } = await runForReport(
    ['run', '--backend', './mine.mjs', '--case', 'rms_norm:rows=1,cols=1'],
    { cwd, env },
  );
  const byChecker = report.results.some(({ reason }) => reason?.includes('race on partial'));
  expect({ byLayer: stderr.includes('SharedMemoryDataRace'), byChecker }).toEqual({ byLayer: races, byChecker: races });
});
