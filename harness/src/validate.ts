// Checks the objects that users hand over without types: options, backend modules, engines, specs and hellos.

import { UsageError } from './errors.ts';
import { isRecord } from './file-text.ts';
import { unknownName } from './suggest.ts';

export type Fields = Readonly<Record<string, unknown>>;

/** Throws a `UsageError` that names the first mistake in the value. */
export interface Rule {
  (value: unknown, place: FieldPlace): void;
  /** Its field cannot be left out. */
  readonly needed?: boolean;
}

export type Rules<Checked = Fields> = { readonly [Name in keyof Checked]-?: Rule };

/** Where a value stands, such as `ops.matvec.accepts in ./mine.ts`. */
export class FieldPlace {
  private readonly owner: string;
  private readonly path: string;

  constructor(owner: string, path = '') {
    this.owner = owner;
    this.path = path;
  }

  at(key: string | number): FieldPlace {
    const step = typeof key === 'number' ? `[${key}]` : `${this.path && '.'}${key}`;
    return new FieldPlace(this.owner, this.path + step);
  }

  toString(): string {
    return [this.path, this.owner].filter(Boolean).join(' in ');
  }

  /** `problem` goes on from its name: `must be a function`. */
  error(problem: string): UsageError {
    return new UsageError(`${this} ${problem}`);
  }

  /** For a key or value here that is none of the valid ones. */
  unknown(what: string, typed: string, valid: readonly string[]): UsageError {
    return unknownName(what, typed, valid, `in ${[this.path, this.owner].filter(Boolean).join(' of ')}`);
  }
}

/** `owner` names the value in messages: a path, or `the options of run()`. */
export function validate(value: unknown, rule: Rule, owner: string): void {
  rule(value, new FieldPlace(owner));
}

/** A value in a few words, for a message. */
export function shown(value: unknown): string {
  if (Array.isArray(value)) return value.length === 0 ? 'an empty list' : 'a list';
  if (typeof value === 'function') return 'a function';
  if (isRecord(value)) return 'an object';
  return typeof value === 'string' ? JSON.stringify(value.slice(0, 80)) : String(value);
}

export function mustBe(words: string, holds: (value: unknown) => boolean): Rule {
  return (value, place) => {
    if (holds(value)) return;
    throw place.error(
      value === undefined ? `is missing: it must be ${words}` : `must be ${words}, not ${shown(value)}`,
    );
  };
}

export const ANYTHING: Rule = () => {};
export const FLAG = mustBe('true or false', (value) => typeof value === 'boolean');
export const TEXT = mustBe('a string that is not empty', (value) => typeof value === 'string' && value.trim() !== '');
export const FUNCTION = mustBe('a function', (value) => typeof value === 'function');
export const OBJECT = mustBe('an object', isRecord);

export function wholeNumber(min: number, max = 2 ** 32 - 1): Rule {
  const holds = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= min && Number(value) <= max;
  return mustBe(`a whole number from ${min} to ${max}`, holds);
}

export function oneOf(valid: readonly unknown[]): Rule {
  return (value, place) => {
    if (valid.includes(value)) return;
    if (typeof value === 'string' && typeof valid[0] === 'string')
      throw place.unknown('value', value, valid.map(String));
    mustBe(valid.join(' or '), () => false)(value, place);
  };
}

export function needed(rule: Rule): Rule {
  return Object.assign((value: unknown, place: FieldPlace) => rule(value, place), { needed: true });
}

export function functionOr(rule: Rule): Rule {
  return (value, place) => (typeof value === 'function' ? undefined : rule(value, place));
}

/** `words` describe the whole list. */
export function listOf(rule: Rule, words: string, minLength = 1): Rule {
  return (list, place) => {
    mustBe(words, () => Array.isArray(list) && list.length >= minLength)(list, place);
    for (const [index, value] of (list as unknown[]).entries()) rule(value, place.at(index));
  };
}

/** An object whose keys are names that the user chooses. `ruleFor` throws for one that cannot be. */
export function tableOf(ruleFor: (key: string, table: FieldPlace) => Rule): Rule {
  return (table, place) => {
    OBJECT(table, place);
    for (const [key, value] of Object.entries(table as Fields)) ruleFor(key, place)(value, place.at(key));
  };
}

interface FieldOptions {
  /** What messages call a key. Default: `key`. */
  readonly noun?: string;
  /** The keys without a rule that it may have. Default: none, so that a misspelling cannot go unseen. */
  readonly others?: 'any' | 'with _';
}

/** An object with these fields. One that is `undefined` counts as left out. */
export function fields(rules: Rules, { noun = 'key', others }: FieldOptions = {}): Rule {
  const isAllowed = (key: string): boolean =>
    Object.hasOwn(rules, key) || others === 'any' || (others === 'with _' && key.startsWith('_'));
  return (value, place) => {
    OBJECT(value, place);
    const given = value as Fields;
    const stray = Object.keys(given).find((key) => given[key] !== undefined && !isAllowed(key));
    if (stray !== undefined) {
      const { message } = place.unknown(noun, stray, Object.keys(rules));
      throw new UsageError(others === 'with _' ? `${message} Start a ${noun} of your own with "_".` : message);
    }
    for (const [key, rule] of Object.entries(rules)) {
      if (given[key] !== undefined || rule.needed) rule(given[key], place.at(key));
    }
  };
}
