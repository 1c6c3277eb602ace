import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';

/** The variables with which a user names the Vulkan drivers to load. */
export const DRIVER_VARIABLES = ['VK_DRIVER_FILES', 'VK_ICD_FILENAMES'] as const;

const SWIFTSHADER_MANIFEST = 'vk_swiftshader_icd.json';
const BROWSER_FOLDERS = [
  '/usr/lib/chromium',
  '/usr/lib/chromium-browser',
  '/usr/lib64/chromium-browser',
  '/opt/google/chrome',
  '/opt/microsoft/msedge',
];

function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

function swiftShaderManifests(): string[] {
  const playwright = process.env.PLAYWRIGHT_BROWSERS_PATH || join(homedir(), '.cache', 'ms-playwright');
  const playwrightFolders = entriesOf(playwright).sort().reverse().flatMap(entriesOf);
  return [...BROWSER_FOLDERS, ...playwrightFolders]
    .map((folder) => join(folder, SWIFTSHADER_MANIFEST))
    .filter((manifest) => existsSync(manifest));
}

/** Dawn rejects, with a warning, the lavapipe of Debian 12, whose manifest says Vulkan 1.1. */
function isRecentLavapipe(manifest: string): boolean {
  if (!/lvp_icd[^/]*\.json$/.test(manifest) || !existsSync(manifest)) return false;
  return !/"api_version":\s*"1\.[0-2]\./.test(readFileSync(manifest, 'utf8'));
}

export function lavapipeManifests(): string[] {
  const onPath = (process.env.PATH ?? '').split(delimiter).map((folder) => dirname(folder));
  const prefixes = [
    join(homedir(), '.cache', 'opdiff', 'lavapipe'),
    process.env.CONDA_PREFIX ?? '',
    ...entriesOf('/opt'),
    ...onPath.filter((prefix) => prefix !== '/usr' && prefix !== '/'),
    '/usr',
  ];
  return [...new Set(prefixes)]
    .filter((prefix) => prefix !== '')
    .flatMap((prefix) => entriesOf(join(prefix, 'share', 'vulkan', 'icd.d')))
    .filter(isRecentLavapipe);
}

/** The manifests of this machine's software Vulkan drivers, in the order to try them. */
export function softwareDrivers(): string[] {
  return [...swiftShaderManifests().slice(0, 1), ...lavapipeManifests()];
}

/** On Linux a GPU has a device file. Without one, loading the system's drivers only costs time and prints warnings. */
export function mayHaveGpu(): boolean {
  if (process.platform !== 'linux') return true;
  const deviceFiles = [...entriesOf('/dev/dri'), ...entriesOf('/dev')];
  return deviceFiles.some((file) => /\/(renderD\d+|nvidia\w+|dxg|mali\d+|kgsl-3d0)$/.test(file));
}
