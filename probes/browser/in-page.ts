// Functions that Puppeteer sends to the page as text, so none may use anything outside its own body.

type Watched = typeof globalThis & { firstflightWasTakenOver?: () => boolean };

/**
 * Says whether a click on `element`, or Enter in it, would load a page in some tab or begin a download. If so, it
 * watches for a script that cancels the event, or that keeps the document and changes only its address, as single-page
 * apps do. With `mayBeInvalid`, a form that refuses its values counts as such a script.
 */
export function watchActivation(element: Element, how: 'click' | 'enter', mayBeInvalid: boolean): boolean {
  const link = element.closest('a[href]') as HTMLAnchorElement | null;
  const control = element.closest('button, input') as HTMLInputElement | null;
  const isButton = control !== null && ['submit', 'image'].includes(control.type);
  const isField = how === 'enter' && control !== null && !['button', 'reset', 'file'].includes(control.type);
  const form = isButton || isField ? control.form : null;
  const loadsTab = (named: string | null | undefined): boolean => {
    const target = named ?? document.querySelector('base[target]')?.getAttribute('target') ?? '';
    if (target === '_top' || target === '_blank') return true;
    return target === '_parent' ? parent === top : /^(|_self)$/.test(target) && window === top;
  };
  const isAnchor = link?.href.includes('#') && link.href.split('#')[0] === location.href.split('#')[0];
  const follows = link && /^https?:/.test(link.href) && !isAnchor && loadsTab(link.getAttribute('target'));
  const submits =
    form &&
    (control?.getAttribute('formmethod') ?? form.getAttribute('method')) !== 'dialog' &&
    loadsTab(control?.getAttribute('formtarget') ?? form.getAttribute('target'));
  if (!follows && !submits) return false;

  const events: Event[] = [];
  const note = (event: Event): void => void events.push(event);
  // A submit event does not leave its web component.
  for (const root of [window, element.getRootNode()]) {
    for (const type of ['click', 'submit', 'keydown', 'keypress', 'invalid'])
      root.addEventListener(type, note, { capture: true, once: true });
  }
  const { navigation } = window as { navigation?: EventTarget & { transition: object | null } };
  for (const type of ['navigate', 'currententrychange']) navigation?.addEventListener(type, note, { once: true });
  (globalThis as Watched).firstflightWasTakenOver = () =>
    Boolean(navigation?.transition) ||
    events.some(
      (event) =>
        event.defaultPrevented || event.type === 'currententrychange' || (mayBeInvalid && event.type === 'invalid'),
    );
  return true;
}

export function wasTakenOver(): boolean {
  return (globalThis as Watched).firstflightWasTakenOver?.() ?? false;
}

/** Why the form of `element` was not sent, if the page shows a cause. */
export function invalidFieldOf(element: Element): string | undefined {
  const nameOf = ({ localName, id, classList }: Element): string =>
    localName + (id ? `#${id}` : classList[0] ? `.${classList[0]}` : '');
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
  // Chromium's own error page spells out the address, with what a form put into it.
  if (location.protocol === 'chrome-error:')
    for (const address of document.querySelectorAll('strong')) address.remove();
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

export interface DocumentTiming {
  readonly url: string | undefined;
  readonly origin: number;
  readonly responseStart: number;
  readonly loadEventStart: number;
  /** The page has a script or a meta refresh, so it could reload itself. */
  readonly mayReload: boolean;
}

export function readDocumentTiming(): DocumentTiming {
  const [entry] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
  return {
    url: entry?.name.split('#')[0],
    origin: performance.timeOrigin,
    responseStart: entry?.responseStart ?? 0,
    loadEventStart: entry?.loadEventStart ?? 0,
    mayReload: document.querySelector('script, meta[http-equiv=refresh i]') !== null,
  };
}

/** Whether the element has these attributes, and these properties with all that is nested in them. */
export function hasValues(element: Element, attributes: Record<string, string>, properties: object): boolean {
  const holds = (wanted: unknown, found: unknown): boolean =>
    wanted instanceof Object && found instanceof Object
      ? Object.entries(wanted).every(([key, value]) => holds(value, (found as Record<string, unknown>)[key]))
      : wanted === found;
  return (
    Object.entries(attributes).every(([name, value]) => element.getAttribute(name) === value) &&
    holds(properties, element)
  );
}

export interface Vitals {
  /** The document's time origin, which tells it from the next one. */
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
  for (let waitedMs = 0; waitedMs < paintWaitMs && paints()?.length === 0; waitedMs += 5) {
    await new Promise((resolve) => setTimeout(resolve, 5));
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
