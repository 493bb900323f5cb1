// Puts text into a field, and checks that it is there.
import type { ElementHandle, JSHandle } from 'puppeteer-core';

/** `keys`: the field has the focus, with its text selected, and awaits the keys. `set`: it has been given the text. */
type Filling = { how: 'keys' } | { how: 'set'; held: string } | { how: 'unfit'; problem: string };

/** A field that is being typed into. No other field of its frame takes input until `firstflightRelease` is called. */
type Guarded = HTMLInputElement & { firstflightRelease?: () => void };

export type FieldKind = 'list' | 'password' | 'other' | 'read-only';

/** Runs in the page. */
export function fieldKindOf(element: Element): FieldKind {
  if (element instanceof HTMLSelectElement) return 'list';
  const { type, readOnly, autocomplete = '' } = element as HTMLInputElement;
  // Some logins unlock a field when it gets the focus, to keep password managers out.
  if (readOnly) (element as HTMLElement).focus();
  if ((element as HTMLInputElement).readOnly) return 'read-only';
  const isMasked = /disc|circle|square/.test(getComputedStyle(element).getPropertyValue('-webkit-text-security'));
  return type === 'password' || isMasked || /password|one-time-code|cc-(number|csc)/.test(autocomplete)
    ? 'password'
    : 'other';
}

/** Runs in the page. Gives the focus to `element`, and gives the field that took it, which a web component has inside. */
function focusOn(element: Element): Element {
  (element as HTMLElement).focus();
  let field = element;
  while (field.shadowRoot?.activeElement) field = field.shadowRoot.activeElement;
  return field;
}

/**
 * Runs in the page. Sets the field's text, or selects it so that keys replace it. A secret is inserted at once, in the
 * same task that checks the focus: keys go to whatever has the focus, and a script may move it at any time.
 */
function begin(element: Element, text: string, isSecret: boolean): Filling {
  const field = element as HTMLInputElement;
  const isInput = field.localName === 'input';
  if (
    !field.isContentEditable &&
    !field.matches('textarea, input:not([type=file], [type=submit], [type=button], [type=image], [type=reset])')
  )
    return { how: 'unfit', problem: 'is no field that takes text' };
  if (isInput && /^(checkbox|radio)$/.test(field.type)) {
    if (field.checked !== !/^(|false)$/.test(text)) field.click();
    return { how: 'set', held: text };
  }
  if (isInput && /^(date|time|datetime-local|month|week|color|range)$/.test(field.type)) {
    // The keys for these depend on the locale. React notices only a value that is set through the prototype.
    Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value')!.set!.call(field, text);
    for (const type of ['input', 'change']) field.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
    return { how: 'set', held: field.value };
  }
  const held = (): string => (field.isContentEditable ? field.innerText.replace(/\n$/, '') : field.value);
  const hasFocus = (): boolean => (field.getRootNode() as Document).activeElement === field;
  const lost = { how: 'unfit', problem: 'did not keep the focus' } as const;
  if (!hasFocus()) return lost;
  if (field.isContentEditable) getSelection()!.selectAllChildren(field);
  else field.select();
  if (!hasFocus()) return lost;
  if (!isSecret && text !== '') {
    const keepOut = (event: Event): void => void (hasFocus() || event.preventDefault());
    addEventListener('beforeinput', keepOut, { capture: true });
    (field as Guarded).firstflightRelease = () => removeEventListener('beforeinput', keepOut, { capture: true });
    return { how: 'keys' };
  }
  document.execCommand(text === '' ? 'delete' : 'insertText', false, text);
  return { how: 'set', held: held() };
}

/** Runs in the page. Gives the field's text, or undefined if the page has removed the field. */
function readField(element: Element): string | undefined {
  const field = element as Guarded;
  field.firstflightRelease?.();
  if (!field.isConnected) return undefined;
  return field.isContentEditable ? field.innerText.replace(/\n$/, '').replaceAll('\u00a0', ' ') : field.value;
}

/** Whether `held` is `typed`, apart from the capitals and separators that a card, phone or postcode field adds. */
export function isAsTyped(held: string, typed: string): boolean {
  const wanted = [...typed.toUpperCase()];
  let next = 0;
  for (const character of held.toUpperCase()) {
    if (character === wanted[next]) next++;
    else if (!(next === 0 ? /[\s(]/ : /[\s()/-]/).test(character)) return false;
  }
  return next === wanted.length;
}

/** Replaces what the field holds. Says what went wrong, if anything did, as the end of a sentence without the text. */
export async function fill(
  element: ElementHandle,
  text: string,
  kind: FieldKind,
  isSecret: boolean,
): Promise<string | undefined> {
  const field = (await element.evaluateHandle(focusOn)) as JSHandle<Element>;
  const { keyboard } = element.frame.page();
  const filling = await field.evaluate(begin, text, isSecret);
  if (filling.how === 'unfit') return filling.problem;
  if (filling.how === 'keys') await keyboard.type(text);
  // Some forms enable their button on a key, and not on input.
  else if (isSecret) await keyboard.press('End').catch(() => {});
  const now = filling.how === 'keys' || isSecret ? await field.evaluate(readField).catch(() => undefined) : undefined;
  // A field for a one-time code may send it at once, and then be emptied.
  const wasSent = now === '' && /^\d{6,8}$/.test(text);
  const held = filling.how === 'set' && (now === undefined || wasSent) ? filling.held : now;
  if (held === undefined) return 'was replaced by the page during the typing';
  if (held === text || (kind !== 'password' && isAsTyped(held, text))) return undefined;
  if (isSecret) return 'did not hold what was typed';
  return `did not hold what was typed: it has ${[...held].length} characters, and ${[...text].length} were typed`;
}
