import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { BackendAbsent } from '@opdiff/harness/errors';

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

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function onPath(command: string, { PATH = '' }: NodeJS.ProcessEnv): string[] {
  return PATH.split(delimiter)
    .filter((folder) => folder !== '')
    .map((folder) => resolve(folder, command));
}

/** The path of the system's Chromium. If OPDIFF_CHROMIUM is set, nothing else is tried. */
export function findChromium(env: NodeJS.ProcessEnv = process.env, platform = process.platform): string {
  const named = env.OPDIFF_CHROMIUM;
  const candidates = named
    ? [resolve(named), ...onPath(named, env)]
    : [...COMMANDS.flatMap((command) => onPath(command, env)), ...(PLACES[platform] ?? [])];
  const found = candidates.find(isProgram);
  if (found !== undefined) return found;
  if (named) throw new BackendAbsent(`no Chromium at ${named}, which OPDIFF_CHROMIUM names. Correct it, or unset it`);
  const install = INSTALL[platform] ?? 'sudo apt-get install -y chromium';
  throw new BackendAbsent(`no Chromium found. Name one in OPDIFF_CHROMIUM, or install it: ${install}`);
}
