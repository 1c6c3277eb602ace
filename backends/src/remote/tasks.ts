/** Asks whoever started the task. */
export type Ask = (name: string, args?: unknown) => Promise<unknown>;

/** What arrives has no type, and its handler states the one that it expects. A method's type allows that. */
type Handler<More extends unknown[] = []> = { handle(args: unknown, ...more: More): unknown }['handle'];

/** Work that runs beside the device. Arguments and results are JSON data, typed arrays and non-finite numbers. */
export type Tasks = Readonly<Record<string, Handler<[Ask]>>>;

/** What a task may ask for, by name. */
export type Answers = Readonly<Record<string, Handler>>;
