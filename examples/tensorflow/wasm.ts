// First: npm ci --prefix examples/tensorflow
import '@tensorflow/tfjs-backend-wasm';
import { tensorflowOn } from './kernels.ts';

export default tensorflowOn({ backend: 'wasm' });
