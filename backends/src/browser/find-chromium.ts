import { resolve } from 'node:path';
import { BackendAbsent } from '@opdiff/harness/errors';
import which from 'which';

const COMMANDS = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable', 'microsoft-edge'];

const PLACES: Readonly<Partial<Record<NodeJS.Platform, readonly string[]>>> = {
  linux: ['/usr/bin/chromium', '/usr/bin/chromium-browser', '/opt/google/chrome/chrome', '/snap/bin/chromium'],
  darwin: ['Chromium', 'Google Chrome', 'Microsoft Edge'].map(
    (name) => `/Applications/${name}.app/Contents/MacOS/${name}`,
  ),
  win32: [
    'C:\\Program Files\\Google\\Chrome\\Application\\chrome.exe',
    'C:\\Program Files (x86)\\Microsoft\\Edge\\Application\\msedge.exe',
  ],
};

const INSTALL: Readonly<Partial<Record<NodeJS.Platform, string>>> = {
  darwin: 'brew install --cask google-chrome',
  win32: 'winget install Google.Chrome',
};

/** The path of the system's Chromium. If OPDIFF_CHROMIUM is set, nothing else is tried. */
export function findChromium(env: NodeJS.ProcessEnv = process.env, platform = process.platform): string {
  const named = env.OPDIFF_CHROMIUM;
  const candidates = named ? [resolve(named), named] : [...COMMANDS, ...(PLACES[platform] ?? [])];
  const found = candidates.map((command) => which.sync(command, { path: env.PATH, nothrow: true })).find(Boolean);
  if (found) return resolve(found);
  if (named) throw new BackendAbsent(`no Chromium at ${named}, which OPDIFF_CHROMIUM names. Correct it, or unset it`);
  const install = INSTALL[platform] ?? 'sudo apt-get install -y chromium';
  throw new BackendAbsent(`no Chromium found. Name one in OPDIFF_CHROMIUM, or install it: ${install}`);
}
