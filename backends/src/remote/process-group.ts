import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';

/** On Windows there are no groups, and the system ends a process's children with it. */
const HAS_GROUPS = process.platform !== 'win32';
/** Its input ends when this process does, even by SIGKILL, and it needs nothing of a child that may be spinning. */
const WATCHDOG = 'read line; kill -KILL -"$1"';

const living = new Set<ProcessGroup>();

function exitOf(child: ChildProcess): Promise<unknown> {
  return new Promise((resolve) => child.once('exit', resolve).once('error', resolve));
}

function killLiving(): void {
  for (const group of living) group.kill();
}

/** A child and all that it starts. None of them outlives the child or this process, and Ctrl-C reaches none. */
export class ProcessGroup {
  readonly child: ChildProcess;
  /** Settles when the child and its watchdog have exited. */
  readonly gone: Promise<unknown>;
  private readonly watchdog: ChildProcess | undefined;

  constructor(command: string, args: readonly string[], stdio: StdioOptions) {
    this.child = spawn(command, args, { stdio, detached: HAS_GROUPS, windowsHide: true });
    if (HAS_GROUPS && this.child.pid !== undefined) {
      const watchdogArgs = ['-c', WATCHDOG, 'opdiff-watchdog', String(this.child.pid)];
      this.watchdog = spawn('/bin/sh', watchdogArgs, { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
    }
    if (living.size === 0) process.on('exit', killLiving);
    living.add(this);
    this.gone = Promise.all([exitOf(this.child).then(() => this.kill()), this.watchdog && exitOf(this.watchdog)]);
  }

  kill(): void {
    if (!living.delete(this)) return;
    if (living.size === 0) process.off('exit', killLiving);
    const { pid } = this.child;
    try {
      if (pid !== undefined) process.kill(HAS_GROUPS ? -pid : pid, 'SIGKILL');
    } catch {
      // Its last process has exited already.
    }
    this.watchdog?.kill('SIGKILL');
  }
}
