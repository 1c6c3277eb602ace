import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve, sep } from 'node:path';
import { UsageError } from '@opdiff/harness/errors';
import { reportOutputs } from '@opdiff/reports/write';
import { type FileUse, READ_LOG_VARIABLE, stampOf } from '../load/read-log.ts';
import { withTempFolder } from '../load/temp-folder.ts';
import { type CommandFiles, filesOfBackend } from './command-files.ts';

/** What follows `>` in an `exec:` command is an output. */
const REDIRECTION = />+\s*\S+/g;

/** The files that a command names, and all that its runs have read. */
export class WatchedFiles {
  /** A run that has this in its environment lists what it reads. */
  readonly environment: Readonly<Record<string, string>>;
  private readonly log: string;
  private readonly stamps = new Map<string, string>();
  private readonly outputs: Set<string>;
  private readonly outputFolder: string | undefined;

  private constructor(files: CommandFiles, log: string) {
    const { backend = [], opModule = [], saveFailures } = files;
    const named = [...backend.flatMap((source) => filesOfBackend(source.replace(REDIRECTION, ''))), ...opModule];
    if (named.length === 0) throw new UsageError('--watch has no file to watch: name a module with --backend');
    for (const path of named) this.stamps.set(resolve(path), stampOf(path));
    this.outputs = new Set(reportOutputs(files).map(({ path }) => resolve(path)));
    this.outputFolder = saveFailures && resolve(saveFailures) + sep;
    this.log = log;
    this.environment = { [READ_LOG_VARIABLE]: log };
    this.reset();
  }

  static during(files: CommandFiles, work: (watched: WatchedFiles) => Promise<void>): Promise<void> {
    return withTempFolder((folder) => work(new WatchedFiles(files, join(folder, 'reads'))));
  }

  /** Takes the files as they are now. Those of earlier runs stay, since a run that fails early reads few. */
  reset(): void {
    writeFileSync(this.log, '');
    for (const path of this.stamps.keys()) this.stamps.set(path, stampOf(path));
  }

  /** A file that has changed since it was read, or since `reset`. */
  changed(): string | undefined {
    // Stamps come first: a module lists a file as written before it writes.
    const changed = [...this.stamps].filter(([path, stamp]) => stampOf(path) !== stamp).map(([path]) => path);
    this.readLog();
    return changed.find((path) => !this.isOutput(path));
  }

  private isOutput(path: string): boolean {
    const isSaved = this.outputFolder !== undefined && path.startsWith(this.outputFolder);
    return this.outputs.has(path) || (isSaved && path.endsWith('.safetensors'));
  }

  private readLog(): void {
    for (const line of readFileSync(this.log, 'utf8').split('\n').slice(0, -1)) {
      const { path, stamp, written }: FileUse = JSON.parse(line);
      if (written) this.outputs.add(path);
      else if (!this.stamps.has(path)) this.stamps.set(path, stamp);
    }
  }
}
