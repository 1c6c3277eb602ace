// Runs before `npm start`, and with --tests before `npm test`. It is no part of the published package.
import { thisMachine } from './machine.ts';
import { meetNeeds, NEEDS_TO_RUN, NEEDS_TO_TEST } from './system-packages.ts';

meetNeeds(process.argv.includes('--tests') ? NEEDS_TO_TEST : NEEDS_TO_RUN, thisMachine);
