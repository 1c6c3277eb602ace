import { SourceMap } from 'node:module';
import { relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { builtFile } from '../built-files.ts';
import { MODULE_NAME } from './request.ts';

const PLACE = new RegExp(`${MODULE_NAME}:(\\d+):(\\d+)`, 'g');
/** What a page adds to an error: its calls in the bundle, the innermost first. */
const CALLS = / \(called from ([^)]*)\)/;
const MAP_COMMENT = '//# sourceMappingURL=data:application/json;base64,';

/** A user's module, bundled for a page. The page gets the code; the source map stays here. */
export class PageModule {
  readonly code: string;
  private readonly encodedMap: string;
  private map: SourceMap | undefined;

  constructor(bundle: string) {
    const start = bundle.lastIndexOf(MAP_COMMENT);
    this.code = bundle.slice(0, start);
    this.encodedMap = bundle.slice(start + MAP_COMMENT.length);
  }

  /** Names the user's own files and lines in an error's message, or in a meter's call site. */
  locate(text: string): string {
    const innermost = (_: string, calls: string): string => {
      const location = [...calls.matchAll(PLACE)].map(([, line, column]) => this.inFile(line, column)).find(Boolean);
      return location === undefined ? '' : ` (at ${location})`;
    };
    const site = (place: string, line: string, column: string): string =>
      this.inFile(line, column)?.replace(/:\d+$/, '') ?? place;
    return text.replace(CALLS, innermost).replace(PLACE, site);
  }

  private inFile(line: string, column: string): string | undefined {
    this.map ??= new SourceMap(JSON.parse(Buffer.from(this.encodedMap, 'base64').toString()));
    const entry = this.map.findEntry(Number(line) - 1, Number(column) - 1);
    if (!('originalSource' in entry) || entry.originalSource.includes('node_modules')) return undefined;
    const url = new URL(entry.originalSource, pathToFileURL('./'));
    if (url.protocol !== 'file:' || fileURLToPath(url).startsWith(builtFile('.'))) return undefined;
    return `${relative('.', fileURLToPath(url))}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  }
}
