// Functions that Puppeteer sends to the page as text, so none may use anything outside its own body.

type Watched = typeof globalThis & { firstflightWasTakenOver?: () => boolean };

/**
 * Says whether a click on `element`, or Enter in it, would load a page in the tab. If so, it watches for a script that
 * cancels the event, or that keeps the document and changes only its address, as single-page apps do.
 */
export function watchActivation(element: Element, how: 'click' | 'enter'): boolean {
  const link = element.closest('a[href]') as HTMLAnchorElement | null;
  const control = element.closest('button, input') as HTMLInputElement | null;
  const isButton = control !== null && ['submit', 'image'].includes(control.type);
  const isField = how === 'enter' && control !== null && !['button', 'reset', 'file'].includes(control.type);
  const form = isButton || isField ? control.form : null;
  const loadsTab = (named: string | null | undefined): boolean => {
    const target = named ?? document.querySelector('base[target]')?.getAttribute('target') ?? '';
    return target === '_top' || (target === '_parent' ? parent === top : /^(|_self)$/.test(target) && window === top);
  };
  const isAnchor = link?.href.includes('#') && link.href.split('#')[0] === location.href.split('#')[0];
  const follows =
    link &&
    /^https?:/.test(link.href) &&
    !isAnchor &&
    !link.hasAttribute('download') &&
    loadsTab(link.getAttribute('target'));
  const submits =
    form &&
    (control?.getAttribute('formmethod') ?? form.getAttribute('method')) !== 'dialog' &&
    loadsTab(control?.getAttribute('formtarget') ?? form.getAttribute('target'));
  if (!follows && !submits) return false;

  const events: Event[] = [];
  const note = (event: Event): void => void events.push(event);
  // A submit event does not leave its web component.
  for (const root of [window, element.getRootNode()]) {
    for (const type of ['click', 'submit', 'keydown', 'keypress'])
      root.addEventListener(type, note, { capture: true, once: true });
  }
  const { navigation } = window as { navigation?: EventTarget & { transition: object | null } };
  for (const type of ['navigate', 'currententrychange']) navigation?.addEventListener(type, note, { once: true });
  (globalThis as Watched).firstflightWasTakenOver = () =>
    Boolean(navigation?.transition) ||
    events.some((event) => event.defaultPrevented || event.type === 'currententrychange');
  return true;
}

export function wasTakenOver(): boolean {
  return (globalThis as Watched).firstflightWasTakenOver?.() ?? false;
}

/** Why using `element` had no effect, if the page shows a cause. */
export function obstacleTo(element: Element): string | undefined {
  const nameOf = ({ localName, id, classList }: Element): string =>
    localName + (id ? `#${id}` : classList[0] ? `.${classList[0]}` : '');
  if (element.closest(':disabled')) return 'the element is disabled';
  const form = (element.closest('button, input') as HTMLInputElement | null)?.form;
  const invalid = form?.querySelector('input:invalid, select:invalid, textarea:invalid');
  return invalid ? `the form's ${nameOf(invalid)} is not valid` : undefined;
}

/** The element that has the focus in this frame, inside any web components. */
export function focusedElement(): Element {
  let element = document.activeElement ?? document.documentElement;
  while (element.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
  return element;
}

/** Whether a person would read `wanted` in `root`. `innerText` alone leaves out what web components show. */
export function showsText(root: Element, wanted: string): boolean {
  const rendered = (node: Node, isShown: boolean): string => {
    if (!(node instanceof Element)) return isShown && node instanceof Text ? node.data : '';
    const { display, visibility, contentVisibility } = getComputedStyle(node);
    if (display === 'none' || contentVisibility === 'hidden') return '';
    // These have children that are not drawn.
    if (node.matches('details:not([open])')) return ` ${node.querySelector('summary')?.innerText ?? ''} `;
    if (node.matches('noscript, iframe, textarea, video, audio, canvas, object, title, style, script')) return ' ';
    const slotted = node instanceof HTMLSlotElement ? node.assignedNodes({ flatten: true }) : [];
    const children = slotted.length > 0 ? slotted : [...(node.shadowRoot ?? node).childNodes];
    const text = children.map((child) => rendered(child, visibility === 'visible')).join('');
    return /^(inline|contents)/.test(display) && node.localName !== 'br' ? text : ` ${text} `;
  };
  const squeeze = (words: string): string => words.replace(/\s+/g, ' ').trim().normalize();
  const has = (text: string): boolean => squeeze(text).includes(squeeze(wanted));
  // The innerText of an element that is not drawn is all of its text, hidden or not.
  if (!root.checkVisibility()) return false;
  return has((root as HTMLElement).innerText ?? '') || has(rendered(root, true));
}

/** The value of the option that has `wanted` as its value or label. Otherwise, why there is none. */
export function optionOf(element: Element, wanted: string): { value: string } | { problem: string } {
  if (!(element instanceof HTMLSelectElement)) return { problem: 'is not a select element: use click' };
  const options = [...element.options].filter(({ disabled }) => !disabled);
  const option = options.find(({ value }) => value === wanted) ?? options.find(({ label }) => label.trim() === wanted);
  const labels = options.slice(0, 8).map(({ label }) => label.trim());
  return option ? { value: option.value } : { problem: `had no option "${wanted}" (it has ${labels.join(', ')})` };
}

/** Hides what is typed in every field, inside web components too. */
export function maskFields(): void {
  const roots: (Document | ShadowRoot)[] = [document];
  for (const root of roots) {
    for (const element of root.querySelectorAll<HTMLElement>('*')) {
      if (element.shadowRoot) roots.push(element.shadowRoot);
      if (element.matches('input, textarea') || element.isContentEditable) {
        for (const property of ['color', '-webkit-text-fill-color'])
          element.style.setProperty(property, 'transparent', 'important');
        element.style.setProperty('transition', 'none', 'important');
      }
    }
  }
}

export interface Vitals {
  /** Tells one document from the next. */
  readonly origin: number;
  readonly lcpMs: number | undefined;
  readonly cls: number | undefined;
}

/** Largest Contentful Paint and Cumulative Layout Shift so far. Each is undefined where the browser cannot tell. */
export async function readVitals(paintWaitMs: number): Promise<Vitals> {
  const entries = <Entry>(type: string): Entry[] | undefined => {
    if (!PerformanceObserver.supportedEntryTypes.includes(type)) return undefined;
    const observer = new PerformanceObserver(() => {});
    observer.observe({ type, buffered: true });
    const found = observer.takeRecords();
    observer.disconnect();
    return found as Entry[];
  };
  const paints = (): PerformanceEntry[] | undefined => entries('largest-contentful-paint');
  // The load event may come before the first paint, and the browser stops looking for one at the first input.
  for (let waitedMs = 0; waitedMs < paintWaitMs && paints()?.length === 0; waitedMs += 10) {
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  // CLS is the worst burst: shifts less than 1 s apart, within 5 s, that no input caused.
  const shifts = entries<{ startTime: number; value: number; hadRecentInput: boolean }>('layout-shift');
  let [worst, burst, first, last] = [0, 0, -Infinity, -Infinity];
  for (const { startTime, value } of shifts?.filter(({ hadRecentInput }) => !hadRecentInput) ?? []) {
    if (startTime - last >= 1000 || startTime - first >= 5000) [burst, first] = [0, startTime];
    [burst, last] = [burst + value, startTime];
    worst = Math.max(worst, burst);
  }
  return { origin: performance.timeOrigin, lcpMs: paints()?.at(-1)?.startTime, cls: shifts && worst };
}
