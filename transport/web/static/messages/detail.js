// One message, opened.

import { h, replace } from '../dom.js';
import * as format from '../format.js';
import { button, exchangeLink, fields, icon, name } from '../widgets.js';
import { bodyView } from './body.js';

/** A larger body is fetched only on request, so that stepping through a page stays quick. */
const mostFetchedBytes = 1 << 20;

const selectorNames = { message_id: 'JMSMessageID', correlation_id: 'JMSCorrelationID', type: 'JMSType', user_id: 'JMSXUserID', app_id: 'JMSXAppID' };

/** Returns the selector that matches a value, if one can. */
function equals(identifier, value) {
  const literal = typeof value === 'string' ? `'${value.replaceAll("'", "''")}'` : JSON.stringify(value);
  if (!identifier || literal.length > 300 || /^([[{]|null)/.test(literal)) return undefined;
  const plain = /^[a-z_]\w*$/i.test(identifier) && !/^(and|or|not|in|is|like|null|true|false|between|escape)$/i.test(identifier);
  return `${plain ? identifier : `"${identifier.replaceAll('"', '""')}"`} = ${literal}`;
}

function describe(value, key) {
  const date = key === 'timestamp' && typeof value === 'number' && new Date(value * 1000);
  if (date && !Number.isNaN(date.valueOf())) return `${value} (${date.toLocaleString()})`;
  return typeof value === 'object' ? JSON.stringify(value, null, 2) : format.value(value);
}

/** Options are the vhost, fetchWhole(), and filter(selector). */
export function messageDetail(message, { vhost, fetchWhole, filter }) {
  const { headers = {}, ...properties } = message.properties;
  const body = h('div.stack');
  const section = (title, table, identifier) => Object.keys(table).length > 0 && [h('h3', null, title), fields(table, (value, key) => {
    const selector = equals(identifier(key), value);
    return [h('bdi', null, describe(value, key)),
      selector && button(icon('filter'), () => filter(selector), { class: 'plain', title: `Show messages with ${selector}`, 'aria-label': `Filter by ${key}` })];
  })];
  const partial = (...note) => replace(body, h('p.notice', null, note), bodyView(message, false));

  async function load() {
    partial('Loading the rest…');
    try {
      const full = await fetchWhole();
      if (full) replace(body, bodyView(full, true));
      else partial('The message has left the queue. This is how its body began.');
    } catch (error) {
      partial(error.message, button('Try again', load, { class: 'small' }));
    }
  }

  if (!message.truncated) replace(body, bodyView(message, true));
  else if (message.payload_bytes <= mostFetchedBytes) load();
  else partial('This is how the body begins.', button(`Load all ${format.bytes(message.payload_bytes)}`, load, { class: 'small' }));

  return [
    h('p.subtle.route', null, `${format.bytes(message.payload_bytes)} through `, exchangeLink(vhost, message.exchange),
      message.routing_key && [' with key ', h('code', null, name(message.routing_key))]),
    body,
    section('Headers', headers, key => key),
    section('Properties', properties, key => selectorNames[key]),
  ];
}
