// Pages are built from nodes and never from markup, so text from clients cannot become anything else.

export type Child = Node | string | number | null | undefined | false | readonly Child[];
export type Draw = (width: number) => Element;

/** What differs between the dashboard, in a browser, and the report, which is drawn once in Node. */
export interface Surface {
  readonly document: Document;
  /** Whether links into the dashboard lead anywhere. */
  readonly isLive: boolean;
  /** Fills `container` with the chart, at the container's width. `usualWidth` is that width on a desktop. */
  mount(container: HTMLElement, draw: Draw, usualWidth: number): void;
  screenshotUrl(name: string): string;
}

export let surface: Surface;

export function drawOn(next: Surface): void {
  surface = next;
}

type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;

/** `h('p.note', …)` makes a `p` of class `note`. */
export function h(selector: string, ...children: Child[]): HTMLElement {
  const [tag, ...classes] = selector.split('.');
  const element = surface.document.createElement(tag!);
  if (classes.length > 0) element.setAttribute('class', classes.join(' '));
  element.append(...nodesOf(children));
  return element;
}

export function nodesOf(child: Child): (Node | string)[] {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === null || child === undefined || child === false) return [];
  return [typeof child === 'number' ? String(child) : (child as Node | string)];
}

export function set<E extends Element>(element: E, attributes: Attributes): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  return element;
}

export function link(href: string, ...children: Child[]): HTMLElement {
  return set(h('a', children), { href });
}
