import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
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

/** A Python that has torch and transformers 5. They take seconds to import, so it is used only where it is named. */
export function findTransformers(): string | undefined {
  const python = process.env.OPDIFF_TRANSFORMERS_PYTHON;
  if (!python) loudSkip('write_stages: set OPDIFF_TRANSFORMERS_PYTHON to a Python with torch and transformers 5');
  return python || undefined;
}

/** Whether cargo runs. If not it prints a skip. */
export function hasCargo(): boolean {
  return works('cargo', '--version') || !loudSkip('the Rust crate: there is no cargo (Debian: cargo)');
}

/** Whether examples/ggml can load llama.cpp. If not it prints a skip. */
export function hasLlamaCpp(): boolean {
  const prefix = process.env.LLAMA_CPP;
  if (prefix && existsSync(join(prefix, 'include/llama.h'))) return true;
  return !loudSkip("ggml and llama.cpp: install conda-forge's llama.cpp, and set LLAMA_CPP to its prefix");
}

/** Importing torch would take seconds. */
const HAS_TORCH = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, ['torch', 'pytest', 'pip'])))";

/** A Python that has torch, pytest and pip. One that is named is not tried, so a wrong one fails the tests. */
export function findTorch(): string | undefined {
  const candidates = ['python3', join(homedir(), '.cache/opdiff/pytorch/bin/python')];
  const python = process.env.OPDIFF_TORCH_PYTHON || candidates.find((candidate) => works(candidate, '-c', HAS_TORCH));
  if (!python) loudSkip('PyTorch functions as specs: set OPDIFF_TORCH_PYTHON to a Python with torch, pytest and pip');
  return python;
}

export function findPythonTool(name: 'ruff' | 'mypy'): string | undefined {
  if (works(name, '--version')) return name;
  loudSkip(`the check of the Python files: ${name} is not on PATH (conda-forge has it)`);
  return undefined;
}
