import type { Call, UnknownReads } from '@opdiff/harness/device';
import { cached } from '@opdiff/harness/helpers';

/** `await` and `JSON.stringify` look for these in any object. */
const PROBES = ['then', 'toJSON'];

/** A prototype that hears of each name that its objects lack. Their own names are found first, at full speed. */
class MissingNames {
  readonly names = new Set<string>();
  readonly prototype: object = new Proxy(
    {},
    {
      get: (plain, name, receiver) => {
        if (typeof name === 'string' && !(name in plain) && !PROBES.includes(name)) this.names.add(name);
        return Reflect.get(plain, name, receiver);
      },
    },
  );
}

/** Notes the names that users' kernels look for in vain. They still read as `undefined`, which may be meant. */
export class ReadWatcher {
  private readonly byKernel = new Map<string, Record<keyof UnknownReads, MissingNames>>();

  /** Call it on the objects that the call's kernel is about to get. */
  watch({ op, kernel }: Call, operands: object, params: object): void {
    const { operand, param } = this.missingOf(op, kernel);
    Object.setPrototypeOf(operands, operand.prototype);
    Object.setPrototypeOf(params, param.prototype);
  }

  unknownReads(op: string, kernel: string | undefined): UnknownReads {
    const { operand, param } = this.missingOf(op, kernel);
    return { operand: [...operand.names], param: [...param.names] };
  }

  private missingOf(op: string, kernel = ''): Record<keyof UnknownReads, MissingNames> {
    return cached(this.byKernel, `${op} ${kernel}`, () => ({ operand: new MissingNames(), param: new MissingNames() }));
  }
}
