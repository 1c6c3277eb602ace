import { SourceMap } from 'node:module';
import { relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { withUserLocation } from '../serve/page-errors.ts';
import { MODULE_NAME } from './page-request.ts';

const PLACE_IN_MODULE = new RegExp(`${MODULE_NAME}:(\\d+):(\\d+)`, 'g');
const MAP_COMMENT = '//# sourceMappingURL=data:application/json;base64,';

/** A user's module, bundled for a page. The page gets the code; the source map stays here. */
export class PageModule {
  readonly code: string;
  private readonly encodedMap: string | undefined;
  private map: SourceMap | undefined;

  constructor(bundle: string) {
    const start = bundle.lastIndexOf(MAP_COMMENT);
    this.code = start < 0 ? bundle : bundle.slice(0, start);
    this.encodedMap = start < 0 ? undefined : bundle.slice(start + MAP_COMMENT.length);
  }

  /** Rethrows an error from the page, naming the user's own file and line. */
  readonly rethrow = (error: Error): never => {
    error.message = withUserLocation(error.message, (line, column) => this.locate(line, column));
    throw error;
  };

  /** Names the user's own files and lines in a meter's call sites. */
  readonly locateSites = (sites: readonly string[]): string[] => {
    const inFile = (place: string, line: string, column: string): string =>
      this.locate(Number(line), Number(column))?.replace(/:\d+$/, '') ?? place;
    return [...new Set(sites.map((site) => site.replace(PLACE_IN_MODULE, inFile)))];
  };

  private locate(line: number, column: number): string | undefined {
    if (this.encodedMap === undefined) return undefined;
    this.map ??= new SourceMap(JSON.parse(Buffer.from(this.encodedMap, 'base64').toString()));
    const entry = this.map.findEntry(line - 1, column - 1);
    if (!('originalSource' in entry) || entry.originalSource.includes('node_modules')) return undefined;
    const url = new URL(entry.originalSource, pathToFileURL('./'));
    if (url.protocol !== 'file:') return undefined;
    return `${relative('.', fileURLToPath(url))}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  }
}
