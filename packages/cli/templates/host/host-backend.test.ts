import { testBackend } from 'opdiff/vitest';
import { describe } from 'vitest';
// Only so that watch mode sees the backend's files: it runs in a process of its own.
import './host-backend.js';

describe('conformance', () => testBackend('./host-backend.ts'));
