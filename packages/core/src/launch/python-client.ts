import { builtFile } from '../built-files.ts';

/** The folder of `opdiff_client.py`. */
export const PYTHON_CLIENT_FOLDER = builtFile('../clients/python');
