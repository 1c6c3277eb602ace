import editDistance from 'leven';
import { UsageError } from './errors.ts';

const MAX_NAMES_LISTED = 16;

/** The valid name that `typed` most likely stands for. A name that it abbreviates wins, and then one that it spells out. */
export function nearestName(typed: string, valid: readonly string[]): string | undefined {
  const wanted = typed.toLowerCase().slice(0, 100);
  const distance = (name: string): number => {
    if (wanted.length > 2 && name.startsWith(wanted)) return 0.5;
    const edits = editDistance(wanted, name.toLowerCase());
    return wanted.startsWith(name) ? Math.min(edits, 2.5) : edits;
  };
  return valid.toSorted((a, b) => distance(a) - distance(b))[0];
}

/**
 * The dotted name that `typed` spells but for a prefix, its separators or a slip in a word. A short word, such as a
 * layer's number or the q of q_proj, has to match.
 */
export function misspeltName(typed: string, valid: readonly string[]): string | undefined {
  const wordsOf = (name: string): string[] => name.toLowerCase().split(/[^a-z0-9]+/);
  const given = wordsOf(typed);
  const plausible = valid.filter((name) => {
    const words = wordsOf(name);
    const tail = given.slice(-words.length);
    const isPrefixPlain = !given.slice(0, -words.length).some((word) => /\d/.test(word));
    const isClose = (word: string, index: number): boolean => editDistance(word, tail[index]) <= word.length / 4;
    return tail.length === words.length && isPrefixPlain && words.every(isClose);
  });
  return nearestName(typed, plausible);
}

/** `unknown op "matvek". Did you mean "matvec"?`, with the valid names if they are few. */
export function unknownName(what: string, typed: string, valid: readonly string[], where = ''): UsageError {
  const nearest = nearestName(typed, valid);
  const place = where && ` ${where}`;
  const hint = nearest === undefined ? '' : ` Did you mean "${nearest}"?`;
  const list = valid.length > 1 && valid.length <= MAX_NAMES_LISTED ? ` Valid: ${valid.join(', ')}.` : '';
  return new UsageError(`unknown ${what} ${JSON.stringify(typed)}${place}.${hint}${list}`);
}

/** The valid name that `typed` is, in either case. */
export function validName<Name extends string>(what: string, typed: string, valid: readonly Name[]): Name {
  const name = valid.find((candidate) => candidate === typed.toLowerCase());
  if (name === undefined) throw unknownName(what, typed, valid);
  return name;
}
