// The entry of a backend's own page.
import { connectToHost } from '@opdiff/backends/browser/host-channel';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { startPageDevice } from './page-device.ts';
import { explainInPage } from './page-errors.ts';

// Deep enough to reach the user's own call from inside a library.
Error.stackTraceLimit = 50;

const request = JSON.parse(decodeURIComponent(location.hash.slice(1)));

connectToHost().then((channel) => serveDevice(startPageDevice(request), channel, { explain: explainInPage }));
