import { expectFeaturesOf, installWebGpu, openDawn } from '@opdiff/backends/webgpu/dawn';
import { explainError } from '../load/explain.ts';
import { importModule } from '../load/import-module.ts';
import { type DeviceKind, HOST, type Platform, webGpuOn } from './start.ts';

/** Node has no WebGL. This device has no kernels, and its kind tells the launcher to open a page. */
const WEBGL: DeviceKind = {
  builtIn: async () => ({ name: 'webgl', ops: {} }),
  async start({ name }) {
    const { device } = await HOST.start({ name, ops: {} }, []);
    Object.assign(device.info, { kind: 'webgl' });
    return { device };
  },
};

export const NODE: Platform = {
  kinds: { host: HOST, webgpu: webGpuOn(openDawn), webgl: WEBGL },
  importModule(source) {
    installWebGpu();
    return importModule(source, expectFeaturesOf);
  },
  loadSpecs: async (opModules) => (await import('../load/op-modules.ts')).loadSpecs(opModules),
  explain: explainError,
};
