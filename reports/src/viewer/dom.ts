import { formatCount } from '@opdiff/harness/words';
import { MARK_SIGNS, type Mark } from '../overview.ts';
import { visible } from '../words.ts';

export type Child = Node | string | false | undefined;
type Attributes = Readonly<Record<string, string | number | undefined>>;

/** Strings become text nodes, never markup: this is the only way in which the page gets users' text. */
function filled<E extends Element>(element: E, attributes: Attributes, children: readonly Child[]): E {
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(typeof child === 'string' ? visible(child) : child);
  return element;
}

export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag: keyof SVGElementTagNameMap, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return filled(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

export function button(label: string, act: (self: HTMLButtonElement) => void): HTMLButtonElement {
  const element = html('button', { type: 'button', class: 'action' }, label);
  element.addEventListener('click', () => act(element));
  return element;
}

export function badge(mark: Mark, text: string = mark): HTMLElement {
  return html('span', { class: `badge ${mark}` }, `${MARK_SIGNS[mark]} ${text}`);
}

export function section(id: string, title: string, ...children: Child[]): HTMLElement {
  return html(
    'section',
    { id, 'aria-labelledby': `${id}-title` },
    html('h2', { id: `${id}-title` }, title),
    ...children,
  );
}

export function table(head: readonly string[], body: HTMLElement, attributes: Attributes = {}): HTMLElement {
  const headings = head.map((text) => html('th', { scope: 'col' }, text));
  return html('table', attributes, html('thead', {}, html('tr', {}, ...headings)), body);
}

/** Draws the first page of items into `list`, and gives the button that draws the next: the page never holds them all. */
export function paged<Item>(
  list: HTMLElement,
  items: readonly Item[],
  size: number,
  draw: (item: Item) => HTMLElement,
): Child {
  const drawPage = (more: HTMLButtonElement): HTMLElement | undefined => {
    const drawn = items.slice(list.childElementCount, list.childElementCount + size).map(draw);
    list.append(...drawn);
    const left = items.length - list.childElementCount;
    more.textContent = `Show more (${formatCount(left)} left)`;
    more.hidden = left === 0;
    return drawn[0];
  };
  const more = button('', (self) => {
    const first = drawPage(self);
    first?.setAttribute('tabindex', '-1');
    first?.focus({ preventScroll: true });
  });
  drawPage(more);
  return more;
}

/** A command with a button that copies it. Where the clipboard is closed to the page, the button selects it. */
export function copyable(command: string): HTMLElement {
  const code = html('code', {}, command);
  const copy = button('Copy', async (self) => {
    try {
      await navigator.clipboard.writeText(command);
      self.textContent = 'Copied';
    } catch {
      getSelection()?.selectAllChildren(code);
      self.textContent = 'Selected';
    }
  });
  copy.setAttribute('aria-live', 'polite');
  copy.addEventListener('blur', () => copy.replaceChildren('Copy'));
  return html('div', { class: 'command' }, code, copy);
}
