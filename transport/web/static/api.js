// The console's one way to the HTTP API.

/** A refusal by the node, or with status 0, the lack of an answer. */
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Emits 'refused' when the stored login stops being accepted. */
export const login = new EventTarget();

// The login lasts as long as the tab, and no other tab or site can read it.
const loginKey = 'sluice-login';

export const loggedIn = () => sessionStorage.getItem(loginKey) !== null;

export const logOut = () => sessionStorage.removeItem(loginKey);

export async function logIn(user, password) {
  const basic = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  await request('GET', 'whoami', { basic, query: { consistency: 'local' } });
  sessionStorage.setItem(loginKey, basic);
}

/** A template tag that escapes each name in a path. */
export function path(parts, ...names) {
  return String.raw({ raw: parts }, ...names.map(name => {
    // A browser resolves these even when escaped, and would reach another resource.
    if (name === '.' || name === '..') throw new Error(`A browser cannot put the name “${name}” in an address. Use the command line.`);
    return encodeURIComponent(name);
  }));
}

/** Reads this node's own copy of the state, which writes nothing to the log and needs no majority. */
export const get = (resource, query, signal) => request('GET', resource, { query: { ...query, consistency: 'local' }, signal });

export const send = (method, resource, body) => request(method, resource, { body });

/** Parses JSON. An integer too large for a Number keeps its digits when it is written again. */
export function parseExact(text) {
  return JSON.parse(text, (_, value, context) => (
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value));
}

export function queryString(values) {
  const given = Object.entries(values ?? {}).filter(([, value]) => value != null && value !== '' && value !== false);
  return given.length ? `?${new URLSearchParams(given)}` : '';
}

async function request(method, resource, { query, body, signal, basic }) {
  let response, text;
  try {
    response = await fetch(`api/${resource}${queryString(query)}`, {
      method,
      signal,
      // Without its own credentials, a browser answers a 401 with no dialog of its own.
      credentials: 'omit',
      headers: { Authorization: `Basic ${basic ?? sessionStorage.getItem(loginKey)}`, 'Content-Type': 'application/json' },
      body: body && JSON.stringify(body),
    });
    text = await response.text();
  } catch (error) {
    if (error.name === 'AbortError') throw error;
    throw new ApiError(`The node did not answer.${method === 'GET' ? '' : ' The change may or may not have been made.'}`, 0);
  }
  if (response.ok) return text ? parseExact(text) : null;
  // A missing permission is a 401 too, but comes without a challenge.
  if (!basic && response.headers.has('WWW-Authenticate')) login.dispatchEvent(new Event('refused'));
  const fromNode = response.headers.get('Content-Type') === 'application/json';
  throw new ApiError(fromNode ? JSON.parse(text).reason : `HTTP ${response.status} ${response.statusText}`, response.status);
}
