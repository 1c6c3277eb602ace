// The entry of a backend's own page.
import { connectToHost } from '@opdiff/backends/browser/host-channel';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { dispatchTask } from './gpu-meter.ts';
import { contractInPage } from './page-contracts.ts';
import { startPageDevice } from './page-device.ts';
import { explainInPage } from './page-errors.ts';

// Deep enough to reach the user's own call from inside a library.
Error.stackTraceLimit = 50;

const request = JSON.parse(decodeURIComponent(location.hash.slice(1)));

const options = { tasks: { contract: contractInPage, dispatches: dispatchTask }, explain: explainInPage };

connectToHost().then((channel) => serveDevice(startPageDevice(request), channel, options));
