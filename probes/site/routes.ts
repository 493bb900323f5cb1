// A shop and a bank. Their state is all in cookies, so the site can run for ever and on several machines.
import { escapeHtml } from '../../model/text.ts';
import type { Page } from './pages.ts';

export interface SiteRequest {
  readonly form: URLSearchParams;
  readonly cookies: URLSearchParams;
}

export type Reply = { readonly status?: number; readonly cookie?: readonly [name: string, value: string] } & (
  { readonly page: Page } | { readonly location: string }
);

type Route = (request: SiteRequest) => Reply;

const page = (id: string, title: string, body: string): { page: Page } => ({ page: { id, title, body } });
const field = (name: string, label: string, type = 'text'): string =>
  `<label>${label}<input id="${name}" name="${name}" type="${type}" autocomplete="off" required></label>`;
const form = (action: string, fields: string, id: string, label: string): string =>
  `<form method="post" action="${action}">${fields}<button id="${id}">${label}</button></form>`;
const refused = (reason: string): Reply => ({
  ...page('refused', 'That did not work', `<p>${reason}</p>`),
  status: 400,
});
const isAmount = (text: string | null): text is string => /^[1-9]\d{0,5}$/.test(text ?? '');

const shop: Record<string, Route> = {
  'GET /shop': () =>
    page('product', 'Paper aeroplane', form('/shop/cart', field('quantity', 'Quantity'), 'add', 'Add to cart')),
  'POST /shop/cart': (request) => {
    const quantity = request.form.get('quantity');
    if (!isAmount(quantity)) return refused('The quantity must be a whole number.');
    const checkout = form('/shop/order', field('address', 'Deliver to'), 'pay', 'Pay');
    return { ...page('cart', 'Your cart', `<p>${quantity} in the cart</p>${checkout}`), cookie: ['cart', quantity] };
  },
  'POST /shop/order': (request) => {
    const [quantity, address] = [request.cookies.get('cart'), request.form.get('address')];
    if (!isAmount(quantity) || !address) return refused('An order needs a cart and an address.');
    return {
      ...page('receipt', 'Thank you', `<p>${quantity} on the way to ${escapeHtml(address)}</p>`),
      cookie: ['cart', ''],
    };
  },
};

const bankPassword = 'flight';

const login = form(
  '/bank/login',
  field('user', 'User') + field('password', 'Password', 'password'),
  'sign-in',
  'Sign in',
);
const menu = `<nav>${['accounts', 'statement', 'payees', 'transfer', 'messages']
  .map((name) => `<a id="to-${name}" href="/bank/${name}">${name}</a>`)
  .join('')}</nav>${form('/bank/logout', '', 'sign-out', 'Sign out')}`;

const signedIn =
  (route: (user: string, form: URLSearchParams) => Reply): Route =>
  ({ cookies, form }) => {
    const user = cookies.get('session');
    return user ? route(escapeHtml(user), form) : { location: '/bank' };
  };
const account = (id: string, title: string, body: string): Reply => page(id, title, body + menu);

const bank: Record<string, Route> = {
  'GET /bank': () => page('login', 'Sign in', `<p>Any user will do. The password is ${bankPassword}.</p>${login}`),
  // As on most real sites, a login answers with a redirect.
  'POST /bank/login': ({ form }) =>
    form.get('user') && form.get('password') === bankPassword
      ? { location: '/bank/accounts', cookie: ['session', form.get('user')!.slice(0, 64)] }
      : { ...page('login', 'Sign in', `<p>Wrong user or password.</p>${login}`), status: 403 },
  'GET /bank/accounts': signedIn((user) => account('accounts', 'Accounts', `<p>Signed in as ${user}</p>`)),
  'GET /bank/statement': signedIn(() => account('statement', 'Statement', '<p>Balance: 1,200</p>')),
  'GET /bank/payees': signedIn(() => account('payees', 'Payees', '<p>The paper mill</p>')),
  'GET /bank/messages': signedIn(() => account('messages', 'Messages', '<p>No new messages</p>')),
  'GET /bank/transfer': signedIn(() =>
    account('transfer', 'Transfer', form('/bank/transfer', field('amount', 'Amount'), 'send', 'Send')),
  ),
  'POST /bank/transfer': signedIn((_user, form) => {
    const amount = form.get('amount');
    return isAmount(amount) ? account('sent', 'Sent', `<p>You sent ${amount}</p>`) : refused('That is no amount.');
  }),
  'POST /bank/logout': signedIn(() => ({ ...page('goodbye', 'Signed out', ''), cookie: ['session', ''] })),
};

/** By method and path. */
export const routes: ReadonlyMap<string, Route> = new Map(
  Object.entries({
    'GET /': () => page('home', 'firstflight test site', '<nav><a href="/shop">Shop</a><a href="/bank">Bank</a></nav>'),
    ...shop,
    ...bank,
  }),
);

export const notFound: Reply = { ...page('missing', 'No such page', '<a href="/">Home</a>'), status: 404 };
