import { readFile } from 'node:fs/promises';
import { UsageError } from '@opdiff/harness/errors';
import { decodeText, isRecord, isTooDeep, MAX_JSON_DEPTH, TOO_DEEP } from '@opdiff/harness/file-text';
import { cannotRead } from '@opdiff/harness/node/file-problem';
import { unknownName } from '@opdiff/harness/suggest';
import { FieldPlace, shown } from '@opdiff/harness/validate';
import { Ajv, type ErrorObject } from 'ajv';
import {
  findNodeAtLocation,
  type JSONVisitor,
  type Node,
  type ParseErrorCode,
  parse,
  parseTree,
  printParseErrorCode,
  visit,
} from 'jsonc-parser';

export type JsonPath = readonly (string | number)[];

/** The part of a JSON Schema that says which version of a format it describes. */
interface Schema {
  readonly properties: { readonly schema: { readonly const: number } };
}

const JSONC = { allowTrailingComma: true };
const CONFLICT_MARKER = /^(<{7}|={7}|>{7}|\|{7})(\s|$)/m;
const TYPE_WORDS: Readonly<Record<string, string>> = {
  array: 'a list',
  boolean: 'true or false',
  integer: 'a whole number',
  number: 'a number',
  object: 'an object',
  string: 'a string',
};
const SYNTAX_WORDS: Readonly<Record<string, string>> = {
  InvalidSymbol: 'unexpected text; keys and strings take double quotes',
  EndOfFileExpected: 'there is more after the end of the value',
};

const ajv = new Ajv({ verbose: true, allErrors: true, allowUnionTypes: true, validateSchema: false });

function pathOf({ instancePath }: ErrorObject): JsonPath {
  const steps = instancePath.split('/').slice(1);
  return steps.map((step) => (/^\d+$/.test(step) ? Number(step) : step.replaceAll('~1', '/').replaceAll('~0', '~')));
}

function repeatedKey(node: Node | undefined): Node | undefined {
  const seen = new Set<unknown>();
  for (const child of node?.children ?? []) {
    const key = child.type === 'property' ? child.children?.[0] : undefined;
    if (key !== undefined && seen.has(key.value)) return key;
    seen.add(key?.value);
    const inner = repeatedKey(child);
    if (inner !== undefined) return inner;
  }
  return undefined;
}

/** A value from a user's file, which can say where in the file each of its parts stands. */
export class Document {
  readonly file: string;
  /** Empty if the value did not come from JSON. */
  readonly text: string;
  readonly value: unknown;
  private parsed: Node | undefined;

  constructor(file: string, value: unknown, text = '') {
    this.file = file;
    this.value = value;
    this.text = text;
  }

  /** Takes comments and trailing commas. */
  static parse(file: string, text: string): Document {
    try {
      // Far quicker, for a large report.
      const value: unknown = JSON.parse(text);
      if (!isTooDeep(value)) return new Document(file, value, text);
    } catch {
      // It may have comments. If it has an error, the parser below says where.
    }
    const unparsed = new Document(file, undefined, text);
    const checkDepth: JSONVisitor['onArrayBegin'] = (offset, _length, _line, _column, path): void => {
      if (path().length >= MAX_JSON_DEPTH) throw unparsed.errorAt(offset, `the file ${TOO_DEEP}`);
    };
    const onError = (error: ParseErrorCode, offset: number): void => {
      throw unparsed.syntaxError(error, offset);
    };
    visit(text, { onArrayBegin: checkDepth, onObjectBegin: checkDepth, onError }, JSONC);
    return new Document(file, parse(text, [], JSONC), text);
  }

  static async read(file: string): Promise<Document> {
    const bytes = await readFile(file).catch(cannotRead(file));
    return Document.parse(file, decodeText(bytes, file).replace(/\r\n?/g, '\n'));
  }

  nodeAt(path: JsonPath): Node | undefined {
    this.parsed ??= parseTree(this.text, [], JSONC);
    return this.parsed && findNodeAtLocation(this.parsed, [...path]);
  }

  lineAt(offset: number): number {
    return this.text.slice(0, offset).split('\n').length;
  }

  error(path: JsonPath, problem: string): UsageError {
    const node = this.nodeAt(path);
    return this.errorAt(node?.parent?.type === 'property' ? node.parent.offset : node?.offset, problem);
  }

  /** Gives a `UsageError` that `check` throws the place of this part. */
  within<T>(path: JsonPath, check: () => T): T {
    try {
      return check();
    } catch (error) {
      throw error instanceof UsageError ? this.error(path, error.message) : error;
    }
  }

  /** JSON lets the last of two keys win, which would hide what someone wrote. */
  refuseRepeatedKeys(): this {
    const key = repeatedKey(this.nodeAt([]));
    if (key !== undefined) throw this.errorAt(key.offset, `the key ${shown(key.value)} appears twice. Keep one`);
    return this;
  }

  /** The value, if the schema takes it. */
  validated<T>(schema: Schema): T {
    const version = isRecord(this.value) ? this.value.schema : undefined;
    const ours = schema.properties.schema.const;
    if (typeof version === 'number' && version > ours) {
      throw this.error(
        ['schema'],
        `this file has schema ${version}, and this opdiff reads schema ${ours}. Upgrade opdiff`,
      );
    }
    return this.matching(schema);
  }

  /** The same, for a file whose version has been checked. */
  matching<T>(schema: object): T {
    const validate = ajv.compile(schema);
    if (validate(this.value)) return this.value as T;
    const errors = validate.errors as ErrorObject[];
    // A misspelt key is also a missing one, and its message says more.
    throw this.schemaError(errors.find(({ keyword }) => keyword === 'additionalProperties') ?? errors[0]);
  }

  private errorAt(offset: number | undefined, problem: string): UsageError {
    if (offset === undefined) return new UsageError(`${this.file}: ${problem}`);
    const column = offset - this.text.slice(0, offset).lastIndexOf('\n');
    return new UsageError(`${this.file}:${this.lineAt(offset)}:${column}: ${problem}`);
  }

  private syntaxError(error: ParseErrorCode, offset: number): UsageError {
    if (this.text.trim() === '') return this.errorAt(undefined, 'the file is empty');
    const marker = CONFLICT_MARKER.exec(this.text);
    if (marker) return this.errorAt(marker.index, 'this is a merge-conflict marker. Resolve the conflict');
    const code = printParseErrorCode(error);
    const words = SYNTAX_WORDS[code] ?? code.replace(/\B[A-Z]/g, ' $&').toLowerCase();
    return this.errorAt(offset, `not valid JSON: ${words}`);
  }

  private schemaError(error: ErrorObject): UsageError {
    const { keyword, params, data, parentSchema } = error;
    const path = pathOf(error);
    const subject =
      path.length === 0 ? 'the file' : String(path.reduce((place, step) => place.at(step), new FieldPlace('')));
    const within = path.length === 0 ? '' : `in ${subject}`;
    if (keyword === 'additionalProperties') {
      const keys = Object.keys(parentSchema?.properties).filter((key) => key !== '$schema');
      const key = params.additionalProperty;
      return this.error([...path, key], unknownName('key', key, keys, within).message);
    }
    if (keyword === 'enum' && typeof data === 'string') {
      return this.error(path, unknownName('value', data, params.allowedValues, within).message);
    }
    const demands: Readonly<Record<string, string>> = {
      required: `needs the key "${params.missingProperty}"`,
      type: `must be ${[params.type]
        .flat()
        .map((type) => TYPE_WORDS[type])
        .join(', or ')}, not ${shown(data)}`,
      enum: `must be one of ${params.allowedValues?.join(', ')}, not ${shown(data)}`,
      const: `must be ${params.allowedValue}, not ${shown(data)}`,
      minItems: 'must not be empty',
      minLength: 'must not be empty',
      pattern: `cannot be ${shown(data)}. ${parentSchema?.description}`,
    };
    return this.error(path, `${subject} ${demands[keyword] ?? `${error.message}, not ${shown(data)}`}`);
  }
}
