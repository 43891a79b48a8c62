// The form that declares a queue or an exchange.

import { get, path, send } from './api.js';
import { dialog, field, input, objectIn, select, textarea } from './dialog.js';
import { link } from './route.js';
import { toast } from './widgets.js';

/** Returns a field for choosing one of the virtual hosts that the user can see. */
export async function vhostField() {
  const vhosts = await get('vhosts').catch(error => {
    toast(error.message);
    return [];
  });
  return field('Virtual host', select('vhost', vhosts.map(vhost => vhost.name), '/'));
}

/** Kind is 'queue' or 'exchange'. More fields go into the declaration under their own names. */
export async function declare(kind, exampleArguments, ...moreFields) {
  dialog({
    title: `New ${kind}`,
    verb: 'Declare',
    content: [field('Name', input('name', { required: true })), await vhostField(), moreFields, field('Arguments', textarea('args', 3, exampleArguments), 'A JSON object, or nothing.')],
    async submit({ name, vhost, args, ...more }) {
      await send('PUT', path`${`${kind}s`}/${vhost}/${name}`, { durable: true, arguments: objectIn(args, 'Arguments'), ...more });
      location.hash = link(kind, { vhost, name });
    },
  });
}
