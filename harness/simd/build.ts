/** Compiles the AssemblyScript beside this file into a module of bytes, which runs in Node and in a page alike. */
import { mkdirSync, statSync, writeFileSync } from 'node:fs';

const SOURCES = ['harness/simd/dots.ts', 'harness/simd/sums.ts'];
const FOLDER = 'harness/simd/dist';
const TARGET = `${FOLDER}/binary.ts`;
/**
 * 64 MiB, which cost nothing until they are touched. Growing a memory detaches its buffer, after which V8 throws away its
 * compiled loops, and checks every typed array for that at every access.
 */
const PAGES = 1024;

export async function buildSimd(): Promise<void> {
  const builtAt = statSync(TARGET, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if ([...SOURCES, 'harness/simd/build.ts'].every((source) => statSync(source).mtimeMs < builtAt)) return;
  const { main } = await import('assemblyscript/asc');
  mkdirSync(FOLDER, { recursive: true });
  const flags = `-O3 --enable simd --runtime stub --noAssert --initialMemory ${PAGES} --outFile binary.wasm`.split(' ');
  const { error } = await main([...SOURCES, ...flags], {
    stderr: process.stderr,
    writeFile: (_, bytes) => writeFileSync(TARGET, `export const BINARY = new Uint8Array([${bytes}]);\n`),
  });
  if (error) throw error;
}
