// Addresses within the console: #/page?key=value.

import { queryString } from './api.js';

export const link = (page, values) => `#/${page}${queryString(values)}`;

export function current() {
  const [, page, query] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash);
  return { page, values: Object.fromEntries(new URLSearchParams(query)) };
}

/** Keeps a page's state in its address, so that a reload or a copied link shows the same. */
export function remember(changes) {
  const { page, values } = current();
  history.replaceState(null, '', link(page, { ...values, ...changes }));
}
