// The process that keeps one Chromium. Its input ends when its parent does, even by SIGKILL, and then it kills the
// browser and removes all that the browser wrote.
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { messageOf } from '@opdiff/harness/errors';
import type { KeeperOrder } from './protocol.ts';

const folder = mkdtempSync(join(tmpdir(), 'opdiff-'));

function leave(): never {
  // Playwright kills the browser on exit. This listener comes after its own.
  process.on('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 10, retryDelay: 20 }));
  process.exit();
}

function fail(error: unknown): void {
  process.stderr.write(messageOf(error), leave);
}

function browserEnvironment(): NodeJS.ProcessEnv {
  if (process.platform !== 'linux') return process.env;
  // Chromium makes a socket in TMPDIR, and stops if that path passes 107 bytes. A relative one never does.
  process.chdir(folder);
  return { ...process.env, TMPDIR: '.', XDG_CONFIG_HOME: folder };
}

async function open({ executable, flags, url }: KeeperOrder): Promise<void> {
  Object.assign(process.env, { TMPDIR: folder, TEMP: folder });
  // `import` would first scan all of Playwright's source for its exports.
  const { chromium }: typeof import('playwright-core') = createRequire(import.meta.url)('playwright-core');
  const signals = { handleSIGINT: false, handleSIGTERM: false, handleSIGHUP: false };
  const browser = await chromium.launch({
    executablePath: executable,
    args: [...flags],
    env: browserEnvironment(),
    timeout: 0,
    ...signals,
  });
  browser.on('disconnected', leave);
  // A page of Playwright's own would report every byte of the socket to it, in base64.
  const session = await browser.newBrowserCDPSession();
  await session.send('Target.createTarget', { url });
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, leave);
process.on('uncaughtException', fail);
createInterface({ input: process.stdin })
  .once('line', (line) => open(JSON.parse(line)).catch(fail))
  .on('close', leave);
