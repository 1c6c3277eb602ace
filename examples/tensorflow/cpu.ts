// First: npm ci --prefix examples/tensorflow
import '@tensorflow/tfjs-backend-cpu';
import { tensorflowOn } from './kernels.ts';

export default tensorflowOn({ backend: 'cpu' });
