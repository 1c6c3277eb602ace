// The entry of a backend's own page.
import { connectToHost } from '@opdiff/backends/browser/host-channel';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { startPageDevice } from './page-device.ts';

const request = JSON.parse(decodeURIComponent(location.hash.slice(1)));

connectToHost().then((channel) => serveDevice(startPageDevice(request), channel));
