import { path, send } from '../api.js';
import { dialog, field, input, objectIn, textarea } from '../dialog.js';
import { h } from '../dom.js';
import { name, toast } from '../widgets.js';
import { isJSON } from './pieces.js';

/** Publishes to an exchange or, through the default one, to a queue. */
export function publish({ vhost, exchange = '', queue }, published) {
  dialog({
    title: ['Publish to ', name(queue ?? (exchange || 'the default exchange'))],
    verb: 'Publish',
    content: [
      queue === undefined && field('Routing key', input('key')),
      field('Body', textarea('payload', 8)),
      h('div.pair', null, field('Headers', textarea('headers', 2, '{"region": "eu"}')), field('Properties', textarea('properties', 2, '{"message_id": "m-1"}'))),
    ],
    async submit({ key, payload, headers, properties }) {
      const all = { delivery_mode: 2, ...(isJSON(payload) && { content_type: 'application/json' }), ...objectIn(properties, 'Properties') };
      if (headers.trim()) all.headers = objectIn(headers, 'Headers');
      const { routed } = await send('POST', path`exchanges/${vhost}/${exchange || 'amq.default'}/publish`, {
        routing_key: queue ?? key, payload, payload_encoding: 'string', properties: all,
      });
      if (!routed) throw new Error('The message was routed to no queue.');
      toast('Published 1 message.');
      published?.();
    },
  });
}
