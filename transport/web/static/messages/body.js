// Shows a message's body as JSON, text or bytes.

import { h, patch, replace } from '../dom.js';
import { actions, button } from '../widgets.js';
import { hexPieces, isJSON, jsonPieces, textPieces } from './pieces.js';

/** How much is laid out at a time, which keeps a click well under a frame or two. */
const charactersAtOnce = 32_768;

function bytesOf({ payload, payload_encoding: encoding }) {
  if (encoding === 'string') return new TextEncoder().encode(payload);
  const text = atob(payload);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function download(message) {
  // Whatever the message says that it is, the browser must not open it as a page.
  const href = URL.createObjectURL(new Blob([bytesOf(message)], { type: 'application/octet-stream' }));
  h('a', { href, download: `message-${message.position}.bin` }).click();
  URL.revokeObjectURL(href);
}

function gradually(pieces, mode) {
  const text = h('pre.body', { class: mode.toLowerCase() });
  const more = button('Show more', extend, { class: 'small more' });
  let next = pieces.next();
  function extend() {
    for (let room = charactersAtOnce; room > 0 && !next.done; next = pieces.next()) {
      const [kind, piece] = next.value;
      text.append(kind ? h('span', { class: kind }, piece) : piece);
      room -= piece.length;
    }
    more.hidden = next.done;
  }
  extend();
  return [text, more];
}

/** Of a body that is not complete it offers no download. */
export function bodyView(message, complete) {
  if (message.payload_bytes === 0) return h('p.faint', null, 'The body is empty.');
  const { payload } = message;
  const isText = message.payload_encoding === 'string';
  const modes = [
    isText && complete && isJSON(payload) && ['JSON', () => jsonPieces(payload)],
    isText && ['Text', () => textPieces(payload)],
    ['Hex', () => hexPieces(bytesOf(message))],
  ].filter(Boolean);
  const [tabs, content] = [h('div.segments'), h('div')];
  function choose([mode, pieces]) {
    patch(tabs, modes.map(other => button(other[0], () => choose(other), { class: 'small', 'aria-pressed': String(other[0] === mode) })));
    replace(content, gradually(pieces(), mode));
  }
  choose(modes[0]);
  return [h('div.titled', null, tabs, complete && actions(button('Download', () => download(message), { class: 'small' }))), content];
}
