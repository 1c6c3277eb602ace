/** The socket's address, relative to the page's. */
export const SOCKET_NAME = 'channel';

/** What the keeper reads from its input, as one line of JSON. The address holds a token, so it is not an argument. */
export interface KeeperOrder {
  readonly executable: string;
  readonly flags: readonly string[];
  readonly url: string;
}
