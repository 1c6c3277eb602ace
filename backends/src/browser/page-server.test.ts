import { once } from 'node:events';
import { get } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { PageServer } from './page-server.ts';

async function serve() {
  const server = await PageServer.start({ 'page.js': 'the page', 'module.js': 'the module' });
  onTestFinished(() => server.close());
  const { origin, hostname, port, pathname } = new URL(server.url);
  const token = pathname.split('/')[1];

  /** Sends the path as it is written, which `fetch` would not. */
  async function ask(path: string) {
    const [response] = await once(get({ hostname, port, path, agent: false }), 'response');
    return { status: response.statusCode, body: (await response.toArray()).join('') };
  }

  function connect(path: string, from = origin) {
    const socket = new WebSocket(`ws://${hostname}:${port}${path}`, { origin: from });
    onTestFinished(() => socket.terminate());
    return once(socket, 'open').then(() => socket);
  }

  return { server, hostname, token, ask, connect };
}

test('listens on the loopback interface, under a fresh token of 192 bits', async () => {
  const [first, second] = [await serve(), await serve()];
  expect(first.hostname).toBe('127.0.0.1');
  expect(first.token).toMatch(/^[0-9a-f]{48}$/);
  expect(first.token).not.toBe(second.token);
});

test('serves each of its files once', async () => {
  const { token, ask } = await serve();
  expect((await ask(`/${token}/index.html`)).body).toContain('src="page.js"');
  expect(await ask(`/${token}/page.js`)).toEqual({ status: 200, body: 'the page' });
  expect(await ask(`/${token}/page.js`)).toEqual({ status: 404, body: '' });
});

test('serves nothing without the token, and nothing but its files with it', async () => {
  const { token, ask } = await serve();
  const others = ['', 'package.json', '../package.json', 'constructor', 'channel'].map((name) => `/${token}/${name}`);
  for (const path of ['/', '/page.js', `/${'0'.repeat(48)}/page.js`, ...others]) {
    expect(await ask(path), path).toEqual({ status: 404, body: '' });
  }
  expect((await ask(`/${token}/page.js`)).status).toBe(200);
});

test('takes one socket, with the token and from its own page', async () => {
  const { server, token, connect } = await serve();
  await expect(connect('/channel')).rejects.toThrow('404');
  await expect(connect(`/${token}/channel`, 'null')).rejects.toThrow('404');
  (await connect(`/${token}/channel`)).send('hello');
  expect(String((await once(await server.socket, 'message'))[0])).toBe('hello');
  await expect(connect(`/${token}/channel`)).rejects.toThrow('404');
});

test('stops listening once the page has everything', async () => {
  const { token, ask, connect } = await serve();
  await connect(`/${token}/channel`);
  for (const name of ['index.html', 'page.js']) await ask(`/${token}/${name}`);
  expect((await ask(`/${token}/module.js`)).body).toBe('the module');
  await expect(ask(`/${token}/index.html`)).rejects.toThrow('ECONNREFUSED');
});
