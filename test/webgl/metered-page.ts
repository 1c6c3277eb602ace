// A page that serves our WebGL kernels behind some users' kernels, and counts what they ask of the context.
import { connectToHost } from '@opdiff/backends/browser/host-channel';
import { fillModule } from '@opdiff/backends/kernel-table';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { createWebGlDevice } from '@opdiff/backends/webgl/device';
import { webglBackend } from '@opdiff/backends/webgl/index';
import { ALL_OPS } from '@opdiff/ops/index';
import { seen, usersModule } from './users-module.ts';

const counts = { createTexture: 0, createFramebuffer: 0, createProgram: 0, readPixels: 0, bytesRead: 0 };
const live = new Set();
let dropsReads = false;

function onContext(gl) {
  const watch = (name, after) => {
    const original = gl[name].bind(gl);
    gl[name] = (...given) => {
      if (name === 'readPixels' && dropsReads) return undefined;
      const result = original(...given);
      if (name in counts) counts[name]++;
      after?.(result, given);
      return result;
    };
  };
  for (const kind of ['Texture', 'Framebuffer']) {
    watch(`create${kind}`, (made) => live.add(made));
    watch(`delete${kind}`, (_, [deleted]) => live.delete(deleted));
  }
  watch('createProgram');
  watch('readPixels', (_, given) => {
    counts.bytesRead += given[6].byteLength;
  });
}

const module = location.hash.includes('users') ? fillModule(usersModule, webglBackend) : webglBackend;
const tasks = {
  counts: () => ({ ...counts, live: live.size }),
  seen: () => seen,
  dropReads(drops) {
    dropsReads = drops;
  },
};

connectToHost().then((channel) => {
  serveDevice(createWebGlDevice(module, { onContext, specs: ALL_OPS }), channel, { tasks });
});
