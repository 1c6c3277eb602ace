interface Settings {
  readonly browser?: boolean;
  readonly timeout?: number;
  readonly opModule?: readonly string[];
}

/** The flags that change what a case does, besides backend and seed. */
export function repeatFlags({ browser, timeout, opModule = [] }: Settings): string[] {
  return [
    ...(browser ? ['--browser'] : []),
    ...(timeout === undefined ? [] : ['--timeout', String(timeout)]),
    ...opModule.flatMap((path) => ['--op-module', path]),
  ];
}
