export { checkWritable, writeAtomically } from '@opdiff/harness/node/output';
