import { spawnSync } from 'node:child_process';
import { loudSkip } from '@opdiff/core/api/loud-skip';

function works(program: string, ...args: string[]): boolean {
  return spawnSync(program, args, { stdio: 'ignore' }).status === 0;
}

/** A Python that has numpy. Without one it prints a skip. */
export function findPython(): string | undefined {
  const python = ['/usr/bin/python3', 'python3'].find((candidate) => works(candidate, '-c', 'import numpy'));
  if (python === undefined) loudSkip('the Python client: no python3 has numpy (Debian: python3-numpy)');
  return python;
}

export function findRustc(): string | undefined {
  if (works('rustc', '--version')) return 'rustc';
  loudSkip('the Rust client: there is no rustc (Debian: rustc)');
  return undefined;
}
