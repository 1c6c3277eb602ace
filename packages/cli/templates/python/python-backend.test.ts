/// <reference path="./python-raw.d.ts" />
import { testBackend } from 'opdiff/vitest';
import { describe } from 'vitest';
// Only so that watch mode sees the backend's file.
import './python_backend.py?raw';

// The command runs in the folder where vitest does.
describe('conformance', () => testBackend('exec:python3 python_backend.py'));
