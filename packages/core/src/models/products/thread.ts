/** The entry of a worker thread that helps the reference with large matrix products. */
import { parentPort } from 'node:worker_threads';
import { takePart } from './shared-product.ts';

parentPort?.on('message', takePart);
