import { type ChildProcess, type SpawnOptions, spawn, spawnSync } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { KEPT_CHARACTERS, withLastOutput } from './last-output.ts';

/** Windows has no groups. There the system ends this process's own children with it, but not theirs. */
const HAS_GROUPS = process.platform !== 'win32';
/** Its input ends when this process does, even by SIGKILL, and it needs nothing of a child that may be spinning. */
const WATCHDOG = 'read line; kill -KILL -"$1"';
/** For a child that has been told to end, and for its last output. */
const GRACE_MS = 1000;

const living = new Set<ProcessGroup>();

export function withinGrace(event: Promise<unknown>): Promise<unknown> {
  return Promise.race([event, delay(GRACE_MS, undefined, { ref: false })]);
}

/** Settles with how it ended: `exited with status 1`. */
export function endOf(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    child.once('error', (error) => resolve(`could not be started: ${error.message}`));
    child.once('exit', (status, signal) =>
      resolve(signal === null ? `exited with status ${status}` : `died of ${signal}`),
    );
  });
}

/** Ends a child and all that it has started. It waits, so that it works in an exit handler too. */
export function killTree(
  child: Pick<ChildProcess, 'pid' | 'exitCode' | 'signalCode'>,
  platform = process.platform,
): void {
  const { pid, exitCode, signalCode } = child;
  if (pid === undefined) return;
  if (platform === 'win32') {
    // A client's own process is under cmd.exe. Once that has exited, its id may be another program's.
    if (exitCode !== null || signalCode !== null) return;
    spawnSync('taskkill', ['/pid', String(pid), '/t', '/f'], { stdio: 'ignore', windowsHide: true });
    return;
  }
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // Its last process has exited already.
  }
}

function killLiving(): void {
  for (const group of living) group.kill();
}

export interface GroupOptions extends SpawnOptions {
  /** Gets all that is passed to `print`. */
  onOutput?(text: string): void;
}

/** A child and all that it starts. None of them outlives the child or this process, and Ctrl-C reaches none. */
export class ProcessGroup {
  readonly child: ChildProcess;
  /** Settles when the child and its watchdog have exited. */
  readonly gone: Promise<unknown>;
  /** Settles when all of the child's output has been read. */
  readonly drained: Promise<unknown>;
  private readonly watchdog: ChildProcess | undefined;
  private readonly onOutput: GroupOptions['onOutput'];
  private tail = '';

  constructor(command: string, args: readonly string[], { onOutput, ...options }: GroupOptions) {
    this.onOutput = onOutput;
    this.child = spawn(command, args, { ...options, detached: HAS_GROUPS, windowsHide: true });
    this.drained = new Promise((resolve) => this.child.once('close', resolve));
    this.child.stderr?.setEncoding('utf8').on('data', (text: string) => this.print(text));
    if (HAS_GROUPS && this.child.pid !== undefined) {
      const watchdogArgs = ['-c', WATCHDOG, 'opdiff-watchdog', String(this.child.pid)];
      this.watchdog = spawn('/bin/sh', watchdogArgs, { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    }
    if (living.size === 0) process.on('exit', killLiving);
    living.add(this);
    this.gone = Promise.all([endOf(this.child).then(() => this.kill()), this.watchdog && endOf(this.watchdog)]);
  }

  kill(): void {
    if (!living.delete(this)) return;
    if (living.size === 0) process.off('exit', killLiving);
    killTree(this.child);
    this.watchdog?.kill('SIGKILL');
  }

  /** For a child that has ended or been killed: waits a moment for its last output. */
  async closeStreams(): Promise<void> {
    await withinGrace(Promise.all([this.drained, this.gone]));
    for (const stream of this.child.stdio) stream?.destroy();
  }

  /** Adds to the child's output, as its stderr does. */
  print(text: string): void {
    this.tail = (this.tail + text).slice(-KEPT_CHARACTERS);
    this.onOutput?.(text);
  }

  withLastOutput(cause: string): string {
    return withLastOutput(cause, this.tail);
  }
}
