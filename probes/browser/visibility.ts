// Whether an element is visible and usable. Puppeteer sends these functions to the page as text, so none may use
// anything outside its own body.

export interface VisibilityQuery {
  /** Asks whether this text can be read in the element, and not about the element itself. */
  readonly text?: string | undefined;
  /**
   * Why the step asks. `see` is for an expectation. `use` is for an action, and also accepts a native control that the
   * page hides behind a drawing of its own. `absent` is for what should be gone: it scrolls nothing, and counts what
   * lies behind a full-window overlay.
   */
  readonly purpose: 'see' | 'use' | 'absent';
}

/**
 * Whether a person sees `root`, or would after scrolling. Puppeteer's `isVisible` also takes what is transparent, cut
 * off by a collapsed panel, moved off the page, or there for screen readers only.
 */
export function isVisible(root: Element, { text, purpose }: VisibilityQuery): boolean {
  type Box = Pick<DOMRect, 'left' | 'right' | 'top' | 'bottom'>;
  const { documentElement: html, body } = document;
  const parentOf = (node: Element): Element | null =>
    node.assignedSlot ?? node.parentElement ?? (node.parentNode as ShadowRoot | null)?.host ?? null;
  const ancestorsOf = (node: Element | null): Element[] => (node ? [node, ...ancestorsOf(parentOf(node))] : []);
  const overlaps = (box: Box, left: number, top: number, right: number, bottom: number): boolean =>
    Math.min(box.right, right) - Math.max(box.left, left) > 1 &&
    Math.min(box.bottom, bottom) - Math.max(box.top, top) > 1;

  /**
   * Whether a part of the box `start` survives clipping by `ancestors`, innermost first. A scrollable one clips
   * nothing.
   */
  function isReachable(start: Box, ancestors: readonly Element[]): boolean {
    const box = { left: start.left, right: start.right, top: start.top, bottom: start.bottom };
    let position = 'static';
    for (const element of ancestors) {
      const style = getComputedStyle(element);
      if (style.display === 'contents') continue;
      if (/^rect\((\dpx)(,? \1){3}\)/.test(style.clip) && /absolute|fixed/.test(style.position)) return false;
      if (/^(inset\((50|100)%\)|circle\(0)/.test(style.clipPath)) return false;
      const isContainingBlock = style.transform !== 'none' || /paint|layout|strict|content/.test(style.contain);
      if (!isContainingBlock && (position === 'fixed' || (position === 'absolute' && style.position === 'static')))
        continue;
      position = style.position;
      if (element === html || element === body || style.display === 'inline') continue;
      const frame = element.getBoundingClientRect();
      for (const [overflow, from, to] of [
        [style.overflowX, 'left', 'right'],
        [style.overflowY, 'top', 'bottom'],
      ] as const) {
        if (overflow === 'visible') continue;
        const scrolls = /auto|scroll/.test(overflow) && box[to] > box[from];
        box[from] = scrolls ? frame[from] : Math.max(box[from], frame[from]);
        box[to] = scrolls ? frame[to] : Math.min(box[to], frame[to]);
      }
      if (element.matches(':modal, :popover-open')) break;
    }
    if (position === 'fixed') return overlaps(box, 0, 0, innerWidth, innerHeight);
    const styles = [html, body ?? html].map((element) => getComputedStyle(element));
    const isLocked = styles.some(({ overflowX }) => /hidden|clip/.test(overflowX));
    const width = isLocked ? innerWidth : Math.max(innerWidth, html.scrollWidth);
    const left = (styles[1]!.direction === 'rtl' ? innerWidth - width : 0) - scrollX;
    return overlaps(box, left, -scrollY - (body?.scrollTop ?? 0), left + width, Infinity);
  }

  /** Whether an opaque layer over the whole window, such as an app's loading screen, lies on top. */
  function isBehindOverlay(box: Box, ancestors: readonly Element[]): boolean {
    const within = (from: number, to: number, size: number): number =>
      Math.min(Math.max((from + to) / 2, 1), size - 20);
    const stack = document.elementsFromPoint(
      within(box.left, box.right, innerWidth),
      within(box.top, box.bottom, innerHeight),
    );
    for (const layer of stack) {
      if (ancestors.includes(layer) && layer !== html && layer !== body) return false;
      const { position, backgroundColor, opacity, zIndex } = getComputedStyle(layer);
      const { width, height } = layer.getBoundingClientRect();
      const isOpaque = backgroundColor.startsWith('rgb(') && opacity === '1' && !zIndex.startsWith('-');
      if (position === 'fixed' && isOpaque && width >= html.clientWidth && height >= innerHeight - 20) return true;
    }
    return false;
  }

  function shows(element: Element, box: Box, mayScroll: boolean): boolean {
    const ancestors = ancestorsOf(element);
    if (!isReachable(box, ancestors) || (purpose === 'see' && isBehindOverlay(box, ancestors))) return false;
    if (ancestors.every((each) => Number(getComputedStyle(each).opacity) > 0.02)) return true;
    // Many pages fade a part in once it is scrolled to.
    if (mayScroll && purpose !== 'absent' && !overlaps(box, 0, 0, innerWidth, innerHeight))
      element.scrollIntoView({ block: 'center', behavior: 'instant' });
    return false;
  }

  if (!root.checkVisibility({ visibilityProperty: text === undefined })) return false;
  if (text === undefined) {
    const isRestyled =
      purpose === 'use' && root.matches('select, input:is([type=checkbox], [type=radio], [type=file])');
    const drawn = isRestyled
      ? ancestorsOf(parentOf(root)).find((each) => each.getBoundingClientRect().height > 1)
      : root;
    return drawn !== undefined && shows(drawn, drawn.getBoundingClientRect(), true);
  }

  const squeeze = (words: string): string => words.replace(/\s+/g, ' ').trim().normalize();
  const wanted = squeeze(text);
  function isLegible(node: Text, parent: Element): boolean {
    const range = document.createRange();
    range.selectNode(node);
    const { color, backgroundClip, textShadow } = getComputedStyle(parent);
    const hasInk = !/^rgba.*, 0\)$/.test(color) || backgroundClip === 'text' || textShadow !== 'none';
    return hasInk && shows(parent, range.getBoundingClientRect(), squeeze(node.data).includes(wanted));
  }
  /** `innerText` leaves out what web components show. `asStyled` applies `text-transform`. */
  function read(element: Element, asStyled: boolean, isExact: boolean): string {
    const { display, visibility, contentVisibility, textTransform } = getComputedStyle(element);
    if (display === 'none' || contentVisibility === 'hidden') return '';
    // These have children that are not drawn.
    if (element.matches('noscript, iframe, textarea, video, audio, canvas, object, title, style, script')) return ' ';
    if (element instanceof HTMLSelectElement) {
      const options = element.multiple || element.size > 1 ? element.options : element.selectedOptions;
      const isShown = visibility === 'visible' && shows(element, element.getBoundingClientRect(), false);
      return isShown ? ` ${[...options].map(({ label }) => label).join(' ')} ` : ' ';
    }
    const slotted = element instanceof HTMLSlotElement ? element.assignedNodes({ flatten: true }) : [];
    const children = element.matches('details:not([open])')
      ? [...element.querySelectorAll(':scope > summary')]
      : slotted.length > 0
        ? slotted
        : [...(element.shadowRoot ?? element).childNodes];
    const parts = children.map((child) => {
      if (child instanceof Element) return read(child, asStyled, isExact);
      if (!(child instanceof Text) || visibility !== 'visible') return '';
      if (isExact && child.data.trim() !== '' && !isLegible(child, element)) return '';
      const style = asStyled ? textTransform : 'none';
      if (style === 'capitalize') return child.data.replace(/(?<=^|\s)\p{L}/gu, (first) => first.toUpperCase());
      return style === 'uppercase'
        ? child.data.toUpperCase()
        : style === 'lowercase'
          ? child.data.toLowerCase()
          : child.data;
    });
    return /^(inline|contents)/.test(display) && element.localName !== 'br' ? parts.join('') : ` ${parts.join('')} `;
  }
  // Measuring each piece of text is slow, so it is done only if all of the words are there.
  return [false, true].some((asStyled) => {
    const all = read(root, asStyled, false).normalize();
    return (
      wanted.split(' ').every((word) => all.includes(word)) && squeeze(read(root, asStyled, true)).includes(wanted)
    );
  });
}

/** Scrolls to a visible element. Then says what keeps a person from using it, if anything does, as the end of a sentence. */
export async function obstacleTo(element: Element, mustBeEnabled: boolean): Promise<string | undefined> {
  if (mustBeEnabled && element.closest(':disabled:not(fieldset), [aria-disabled=true]')) return 'was still disabled';
  const labels = [...((element as HTMLInputElement).labels ?? [])];
  const root = element.getRootNode() as Document | ShadowRoot;
  function cover(): Element | null | undefined {
    const boxes = [...element.getClientRects()];
    // A restyled select element is shrunk to a dot behind the page's own drawing of it.
    if (element.localName === 'select' && boxes.every(({ height }) => height <= 1)) return undefined;
    const hits = boxes.flatMap(({ left, right, top, bottom }) => {
      const [from, to] = [Math.max(left, 0), Math.min(right, innerWidth)];
      const y = (Math.max(top, 0) + Math.min(bottom, innerHeight)) / 2;
      const isInWindow = from < to && bottom > 0 && top < innerHeight;
      return isInWindow ? [0.5, 0.1, 0.9].map((part) => root.elementFromPoint(from + (to - from) * part, y)) : [];
    });
    const isOwn = (hit: Element | null): boolean =>
      [element, ...labels].some(
        (own) => own.contains(hit) || own.contains(hit?.closest('[slot]')?.assignedSlot ?? hit?.assignedSlot ?? null),
      ) ||
      (hit !== null && hit === (root as ShadowRoot).host);
    return hits.some(isOwn) ? undefined : (hits[0] ?? null);
  }
  if (cover() !== undefined || window !== top)
    element.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });

  const centre = (): number[] => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return [x + width / 2, y + height / 2];
  };
  // A frame that the browser does not draw gets no animation frames.
  const nextFrame = (): Promise<unknown> =>
    new Promise((resolve) => [requestAnimationFrame(resolve), setTimeout(resolve, 100)]);
  const before = centre();
  await nextFrame();
  // One frame is too few with a CSS animation: the first position may already be that of the coming frame, and an
  // animation stands still for a moment as it starts.
  for (let more = document.getAnimations().length > 0 ? 3 : 0; more > 0; more--) await nextFrame();
  if (!element.isConnected) return 'kept being replaced by the page';
  if (centre().some((now, axis) => Math.abs(now - before[axis]!) > 0.5)) return 'was still moving';
  const hit = cover();
  if (hit === undefined) return undefined;
  if (hit === null) return 'could not be scrolled into the window';
  if (hit.contains(element)) return 'did not take clicks';
  return `was still covered by <${hit.localName}${hit.id ? `#${hit.id}` : hit.classList[0] ? `.${hit.classList[0]}` : ''}>`;
}
