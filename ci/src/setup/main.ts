// Runs before `npm start`, and with --tests before `npm test`. It is no part of the published package.
import { spawnSync } from 'node:child_process';
import { meetNeeds, NEEDS_TO_RUN, NEEDS_TO_TEST, type SetupHost } from './system-packages.ts';

const thisMachine: SetupHost = {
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

meetNeeds(process.argv.includes('--tests') ? NEEDS_TO_TEST : NEEDS_TO_RUN, thisMachine);
