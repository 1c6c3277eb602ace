type Method = (...args: never[]) => unknown;
type Args<M> = M extends (...args: infer A) => unknown ? A : never;
type Returned<M> = M extends (...args: never[]) => infer R ? R : never;

/** Makes `then` follow each call of one object's method. Dawn goes first, so arguments that it throws on never get here. */
export function after<Owner extends object, Name extends keyof Owner>(
  owner: Owner,
  name: Name,
  then: (result: Returned<Owner[Name]>, ...args: Args<Owner[Name]>) => void,
): void {
  const original = owner[name] as Method | undefined;
  if (original === undefined) return;
  const hooked = (...args: Args<Owner[Name]>): unknown => {
    const result = Reflect.apply(original, owner, args);
    then(result, ...args);
    return result;
  };
  Reflect.set(owner, name, hooked);
}
