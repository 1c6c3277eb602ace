import { readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { runProgram } from './support/cli.ts';
import { packageCopy } from './support/packed.ts';

/** What running the examples leaves in a checkout. */
const LITTER = ['examples/tensorflow/node_modules/left/index.js', 'examples/python/__pycache__/left.pyc'];

function prose(markdown: string): string {
  return markdown.replace(/^ *```.*?^ *```$/gms, '');
}

/** As GitHub names them, with a number after a heading that came before. */
function anchorsIn(markdown: string): string[] {
  const slugs = [...prose(markdown).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, at) => {
    const earlier = slugs.slice(0, at).filter((other) => other === slug).length;
    return earlier === 0 ? slug : `${slug}-${earlier}`;
  });
}

function linksIn(markdown: string): string[] {
  const links = [
    ...prose(markdown)
      .replace(/`[^`\n]*`/g, '')
      .matchAll(/\]\(([^)\s]+)\)/g),
  ];
  return links.map(([, target]) => target).filter((target) => !/^https?:/.test(target));
}

test('the package has all that its docs link to, and the examples that they name', async () => {
  const cwd = packageCopy(Object.fromEntries(LITTER.map((path) => [path, ''])));
  const { stdout } = await runProgram('npm', ['pack', '--dry-run', '--json'], { cwd });
  const [{ files }] = Object.values<{ files: { path: string }[] }>(JSON.parse(stdout));
  const paths = files.map(({ path }) => path);
  const has = (target: string) => paths.some((path) => `${path}/`.startsWith(posix.join(target, '/')));
  const read = (path: string) => readFileSync(join(cwd, path), 'utf8');
  const isLive = (page: string, link: string): boolean => {
    const [file, anchor] = link.split('#');
    const target = file === '' ? page : posix.join(posix.dirname(page), file);
    return has(target) && (anchor === undefined || anchorsIn(read(target)).includes(anchor));
  };

  const pages = paths.filter((path) => path.endsWith('.md'));
  const links = pages.flatMap((page) => linksIn(read(page)).map((link) => [page, link]));
  expect(links).toContainEqual(['docs/guide.md', 'library.md#saved-failures']);
  expect(links.filter(([page, link]) => !isLive(page, link))).toEqual([]);

  const examples = pages.flatMap((page) => read(page).match(/(?<!\[)\bexamples\/[\w./-]*\w/g) ?? []);
  expect(examples).toContain('examples/host/buggy.ts');
  expect([...examples, 'examples/tensorflow/package-lock.json'].filter((path) => !has(path))).toEqual([]);
  expect(paths.filter((path) => /node_modules|__pycache__/.test(path))).toEqual([]);
});
