import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import { SOCKET_NAME } from './protocol.ts';

const DOCUMENT = 'index.html';

function documentFor(script: string): string {
  return `<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><script type="module" src="${script}"></script>`;
}

/**
 * Hands one page its scripts and its socket. It listens on the loopback interface, every path starts with a random
 * token, each path answers once, and after the last one it stops listening.
 */
export class PageServer {
  /** Settles when the page has connected. */
  readonly socket: Promise<WebSocket>;
  private readonly server: Server;
  private readonly token = randomBytes(24).toString('hex');
  private readonly files: ReadonlyMap<string, string>;
  private readonly unclaimed: Set<string>;
  private origin = '';

  private constructor(scripts: Readonly<Record<string, string>>) {
    this.files = new Map([[DOCUMENT, documentFor(Object.keys(scripts)[0])], ...Object.entries(scripts)]);
    this.unclaimed = new Set([...this.files.keys(), SOCKET_NAME]);
    this.server = createServer((request, response) => this.respond(request, response));
    this.socket = new Promise((resolve) => {
      this.server.on('upgrade', (request, stream, head) => this.upgrade(request, stream, head, resolve));
    });
  }

  /** `scripts` holds ES modules by file name. The page runs the first. */
  static async start(scripts: Readonly<Record<string, string>>): Promise<PageServer> {
    const started = new PageServer(scripts);
    await once(started.server.listen(0, '127.0.0.1'), 'listening');
    const { address, port } = started.server.address() as AddressInfo;
    started.origin = `http://${address}:${port}`;
    return started;
  }

  get url(): string {
    return `${this.origin}/${this.token}/${DOCUMENT}`;
  }

  close(): void {
    this.server.close();
    this.server.closeAllConnections();
  }

  /** The name that a request asks for, if it has the token and is the first to ask. */
  private claim({ url, method }: IncomingMessage, names: Iterable<string>): string | undefined {
    const name = [...names].find((candidate) => url === `/${this.token}/${candidate}`);
    if (method !== 'GET' || name === undefined || !this.unclaimed.delete(name)) return undefined;
    if (this.unclaimed.size === 0) this.server.close();
    return name;
  }

  private respond(request: IncomingMessage, response: ServerResponse): void {
    const name = this.claim(request, this.files.keys());
    if (name === undefined) {
      response.writeHead(404, { connection: 'close' }).end();
      return;
    }
    const type = name === DOCUMENT ? 'text/html' : 'text/javascript';
    const headers = { 'content-type': `${type}; charset=utf-8`, 'cache-control': 'no-store', connection: 'close' };
    response.writeHead(200, headers).end(this.files.get(name));
  }

  private upgrade(request: IncomingMessage, stream: Duplex, head: Buffer, accept: (socket: WebSocket) => void): void {
    if (request.headers.origin === this.origin && this.claim(request, [SOCKET_NAME]) !== undefined) {
      new WebSocketServer({ noServer: true }).handleUpgrade(request, stream, head, accept);
    } else {
      stream.on('error', () => {}).end('HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n');
    }
  }
}
