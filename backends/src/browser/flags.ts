import { mayHaveGpu } from '../webgpu/drivers.ts';

/** Chromium takes only the last such list, so this one also names those of Playwright's that keep it off the network. */
const UNWANTED_FEATURES = [
  'AimEnabled',
  'MediaRouter',
  'NetworkTimeServiceQuerying',
  'OptimizationHints',
  'Translate',
  // Pages of the browser's own, which cost a second of start-up.
  'InitialWebUI',
  'PreloadTopChromeWebUI',
  'SpareRendererForSitePerProcess',
  'WebUIOmniboxAimPopup',
  'WebUIOmniboxFullPopup',
  'WebUIOmniboxPopup',
  'WebUIReloadButton',
];

const ALWAYS = [
  `--disable-features=${UNWANTED_FEATURES.join(',')}`,
  '--enable-unsafe-webgpu',
  '--enable-unsafe-swiftshader',
  // A large case in software takes longer than the watchdog allows. --timeout ends a real hang.
  '--disable-gpu-watchdog',
  // Contracts read the heap's size, which is otherwise rounded and stale, between collections of its garbage.
  '--enable-precise-memory-info',
  '--js-flags=--min-semi-space-size=16',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-proxy-server',
];

/** Painting the empty window through SwiftShader would compile shaders for another second. */
const SOFTWARE = ['--use-angle=swiftshader', '--use-webgpu-adapter=swiftshader', '--disable-gpu-compositing'];

/** Without a display, Linux reaches its GPU only through Vulkan. */
const HARDWARE = [
  '--enable-gpu',
  '--ignore-gpu-blocklist',
  ...(process.platform === 'linux'
    ? ['--use-angle=vulkan', '--enable-features=Vulkan', '--disable-vulkan-surface']
    : []),
];

/** The sets of flags to start Chromium with, in the order to try them: the GPU if there may be one, then SwiftShader. */
export function flagSets(): string[][] {
  return (mayHaveGpu() ? [HARDWARE, SOFTWARE] : [SOFTWARE]).map((flags) => [...ALWAYS, ...flags]);
}
