import { spawnSync } from 'node:child_process';

/** The machine, as far as set-up asks it things and changes it. */
export interface SetupHost {
  readonly platform: NodeJS.Platform;
  readonly isRoot: boolean;
  readonly env: NodeJS.ProcessEnv;
  /** What a command prints, or nothing if it is missing or fails. */
  ask(command: readonly string[]): string | undefined;
  /** Runs a command in the user's sight, and says whether it succeeded. */
  run(command: readonly string[]): boolean;
  say(line: string): void;
}

export const thisMachine: SetupHost = {
  platform: process.platform,
  isRoot: process.getuid?.() === 0,
  env: process.env,
  ask([program, ...args]) {
    const { status, stdout } = spawnSync(program, args, { encoding: 'utf8' });
    return status === 0 ? stdout : undefined;
  },
  run([program, ...args]) {
    const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
    return spawnSync(program, args, { env, stdio: ['ignore', 'inherit', 'inherit'] }).status === 0;
  },
  say: (line) => console.error(`set-up: ${line}`),
};
