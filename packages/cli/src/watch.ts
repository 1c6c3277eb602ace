// `run --watch`. Each run is a process of its own, so that no module is stale and none can end the watching.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Report, UsageError } from '@opdiff/core/commands/front';
import { WatchedFiles } from '@opdiff/core/commands/watched-files';
import { resolveBackends } from '@opdiff/core/launch/backends';
import { catchInterrupts } from './interrupt.ts';
import type { SuiteFlags } from './options.ts';
import { seedOf } from './parsers.ts';
import { printToStderr } from './terminal.ts';

/** Polling also sees a file that an editor replaces, one that does not exist yet, and one on a shared drive. */
const POLL_MS = 100;
const TASK_VARIABLE = 'OPDIFF_WATCH_TASK';
const FROM_FLAGS = ['from', 'wType', 'promptLength'];
/** The cases that failed are a first look, and no report of the whole run. */
const WHOLE_RUN_ONLY = ['json', 'junit', 'markdown', 'html', 'saveFailures', 'shard', 'fuzz', ...FROM_FLAGS];

/** The flags that the watching process changes for one run. */
interface Task {
  readonly seed: number;
  readonly case?: readonly string[];
}

/** Does the work of one run, in the process that was started for it. */
async function serve<Flags>(task: Task, flags: Flags, runOnce: (flags: Flags) => Promise<Report>): Promise<void> {
  process.on('disconnect', () => process.exit());
  if (!process.connected) process.exit();
  const dropped = task.case && Object.fromEntries(WHOLE_RUN_ONLY.map((name) => [name, undefined]));
  try {
    const { findings } = await runOnce({ ...flags, ...dropped, ...task });
    const failing = [...new Set(findings.map(({ smallest }) => smallest))];
    await new Promise((sent) => process.send?.(failing, sent));
  } catch (error) {
    // The whole run follows, and says what is wrong.
    if (task.case === undefined || !(error instanceof UsageError)) throw error;
  }
}

class Watcher {
  private readonly files: WatchedFiles;
  private readonly seed: number;
  /** The smallest case of each finding of the last whole run. */
  private failing: readonly string[] = [];

  constructor(files: WatchedFiles, seed: number) {
    this.files = files;
    this.seed = seed;
  }

  async watch(interrupt: AbortSignal): Promise<void> {
    while (!interrupt.aborted) {
      this.files.reset();
      const outdated = new AbortController();
      const running = this.runAll(outdated.signal);
      const changed = await this.nextChange(interrupt);
      outdated.abort();
      await running;
      if (changed === undefined) return;
      printToStderr(`watch: ${relative('.', changed)} changed`);
      // An editor may write in several steps.
      await sleep(POLL_MS);
    }
  }

  private async nextChange(interrupt: AbortSignal): Promise<string | undefined> {
    while (!interrupt.aborted) {
      const changed = this.files.changed();
      if (changed !== undefined) return changed;
      await sleep(POLL_MS);
    }
    return undefined;
  }

  private async runAll(outdated: AbortSignal): Promise<void> {
    const { seed, failing } = this;
    if (failing.length > 0) {
      printToStderr('watch: first the cases that failed');
      await this.run({ seed, case: failing }, outdated);
      if (outdated.aborted) return;
      printToStderr('watch: now all cases');
    }
    this.failing = (await this.run({ seed }, outdated)) ?? failing;
    if (!outdated.aborted) printToStderr('watch: waiting for a change. Ctrl-C ends it');
  }

  /** Gives the failing cases, unless the run came to no report. */
  private async run(task: Task, outdated: AbortSignal): Promise<string[] | undefined> {
    const env = { ...process.env, ...this.files.environment, [TASK_VARIABLE]: JSON.stringify(task) };
    const child = fork(process.argv[1], process.argv.slice(2), { env });
    let failing: string[] | undefined;
    child.on('message', (message: string[]) => {
      failing = message;
    });
    const stop = (): void => void (child.connected && child.disconnect());
    outdated.addEventListener('abort', stop);
    await Promise.all([once(child, 'exit'), once(child, 'disconnect')]);
    return failing;
  }
}

/** Runs the command, and again whenever a file that it read changes, until an interrupt. */
export function watch<Flags extends SuiteFlags>(
  flags: Flags,
  runOnce: (flags: Flags) => Promise<Report>,
): Promise<void> {
  const task = process.env[TASK_VARIABLE];
  if (task !== undefined) return serve(JSON.parse(task), flags, runOnce);
  // A misspelt path is an error now, and nothing to wait for.
  resolveBackends(flags.backend ?? []);
  const seed = seedOf(flags.seed);
  if (flags.seed === 'random') printToStderr(`seed ${seed}`);
  return WatchedFiles.during(flags, (files) => new Watcher(files, seed).watch(catchInterrupts()));
}
