import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type { Report } from '@opdiff/harness/report';
import { onTestFinished } from 'vitest';

export const ROOT = resolve(import.meta.dirname, '../..');
export const CLI = join(ROOT, 'dist/cli.js');

export interface RunOptions {
  /** Default: the repository. */
  readonly cwd?: string;
  /** Added to this process's environment. `undefined` removes a variable. */
  readonly env?: Readonly<Record<string, string | undefined>>;
}

export interface Outcome {
  readonly status: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
}

export interface Running {
  readonly child: ChildProcess;
  readonly finished: Promise<Outcome>;
}

/** What the machine that runs the tests may have set, and would change what the CLI does. */
const NOT_INHERITED = { OPDIFF_REQUIRE: undefined, GITHUB_ACTIONS: undefined, FORCE_COLOR: undefined };

/** The environment of a program that installs packages. vitest.config.ts has set the certificates aside. */
export const ONLINE = { NODE_EXTRA_CA_CERTS: process.env.OPDIFF_TEST_CA_CERTS || undefined };

export function startProgram(program: string, args: readonly string[], options: RunOptions = {}): Running {
  const env = { ...process.env, ...NOT_INHERITED, ...options.env };
  const child = spawn(program, args, { cwd: options.cwd ?? ROOT, env, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const finished = new Promise<Outcome>((done, fail) => {
    child.on('error', fail).on('close', (status, signal) => done({ status, signal, ...output }));
  });
  return { child, finished };
}

export function runProgram(program: string, args: readonly string[], options?: RunOptions): Promise<Outcome> {
  return startProgram(program, args, options).finished;
}

export function startCli(args: readonly string[], options?: RunOptions): Running {
  if (!existsSync(CLI)) throw new Error('the CLI is not built: run `npm run build:quick`');
  return startProgram(process.execPath, [CLI, ...args], options);
}

/** Runs the built CLI to its end. */
export function runCli(args: readonly string[], options?: RunOptions): Promise<Outcome> {
  return startCli(args, options).finished;
}

/** Runs the built CLI with `--json`, and reads that report. */
export async function runForReport(
  args: readonly string[],
  options?: RunOptions,
): Promise<Outcome & { report: Report }> {
  const file = join(tempFolder(), 'report.json');
  const outcome = await runCli([...args, '--json', file], options);
  if (!existsSync(file)) throw new Error(`no report; exit status ${outcome.status}\n${outcome.stderr}`);
  return { ...outcome, report: JSON.parse(readFileSync(file, 'utf8')) };
}

export function isRunning(pid: number): boolean {
  const table = execFileSync('ps', ['-A', '-o', 'pid=,stat='], { encoding: 'utf8' });
  return new RegExp(`^ *${pid} +[^Z ]`, 'm').test(table);
}

/** A new folder outside the repository with these files, removed when the calling test ends. */
export function tempFolder(files: Readonly<Record<string, string | Uint8Array>> = {}): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'opdiff-test-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}
