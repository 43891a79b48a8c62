// Numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = n => whole.format(n ?? 0);

export const compact = n => short.format(n);

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const rate = n => `${n >= 100 ? count(Math.round(n)) : Number(n.toFixed(1))}/s`;

/** Rounds down, so that only what is full says 100%. The nudge undoes 0.29 * 100 = 28.999…. */
export const percent = share => `${Math.floor(100 * share + 1e-9)}%`;

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  let unit = 0;
  for (; n >= 1024; n /= 1024) unit++;
  return `${Number(n.toFixed(n < 100 ? 1 : 0))} ${units[unit]}`;
}

/** Gives a duration's two largest units. */
export function duration(millis) {
  const s = Math.max(0, Math.ceil(millis / 1000));
  const parts = [[Math.floor(s / 86400), 'd'], [Math.floor(s / 3600) % 24, 'h'], [Math.floor(s / 60) % 60, 'm'], [s % 60, 's']];
  const first = parts.findIndex(([n, unit]) => n > 0 || unit === 's');
  return parts.slice(first, first + 2).map(part => part.join('')).join(' ');
}

/** Cuts a text that would be slow to lay out whole. */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** Shows a value of a table: text as it is, anything else as JSON. */
export const value = v => (typeof v === 'string' ? v : JSON.stringify(v));
