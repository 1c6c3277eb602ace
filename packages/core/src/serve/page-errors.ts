import { textOf } from '@opdiff/backends/browser/host-channel';
import { MODULE_NAME } from '../launch/page-request.ts';

const FRAME_IN_MODULE = new RegExp(`/${MODULE_NAME}:(\\d+:\\d+)`, 'g');
const PLACES = / \(in the bundle at ([\d: ]+)\)/;

/** In a page: what was thrown, with its calls in the user's bundle. Only the host has the map to their files. */
export function explainInPage(error: unknown): string {
  if (!(error instanceof Error)) return textOf(error);
  const places = [...(error.stack ?? '').matchAll(FRAME_IN_MODULE)].map(([, place]) => place);
  const text = error.message || error.name;
  return places.length === 0 ? text : `${text} (in the bundle at ${places.join(' ')})`;
}

/** On the host: names instead the innermost of those calls that `locate` finds in the user's own files. */
export function withUserLocation(
  message: string,
  locate: (line: number, column: number) => string | undefined,
): string {
  return message.replace(PLACES, (_, places: string) => {
    const locations = places.split(' ').map((place) => locate(...(place.split(':').map(Number) as [number, number])));
    const location = locations.find(Boolean);
    return location === undefined ? '' : ` (at ${location})`;
  });
}
