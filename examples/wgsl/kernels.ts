import code from './softmax.wgsl';
import { softmaxBackend } from './softmax-backend.ts';

export default softmaxBackend('wgsl-example', code);
