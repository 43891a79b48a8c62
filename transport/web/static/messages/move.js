import { get, path, send } from '../api.js';
import { dialog, field, input } from '../dialog.js';
import { h, replace } from '../dom.js';
import * as format from '../format.js';
import { name, toast } from '../widgets.js';

function destinationField({ vhost, name: source }) {
  const options = h('datalist', { id: 'destinations' });
  const control = input('destination', { required: true, list: 'destinations', oninput: suggest });
  async function suggest() {
    // Suggestions are a courtesy: the move reports what is wrong.
    const reply = await get(path`queues/${vhost}`, { page: 1, page_size: 20, name: control.value, columns: 'name' }).catch(() => null);
    replace(options, reply?.items.filter(queue => queue.name !== source).map(queue => h('option', { value: queue.name })));
  }
  suggest();
  return [field('To queue', control), options];
}

/** Moves a queue's ready messages to another or, with redrive, each back to the one that dead-lettered it. */
export function move(resource, queue, { selector, redrive }, changed) {
  const verb = redrive ? 'Redrive' : 'Move';
  dialog({
    title: [`${verb} messages from `, name(queue.name)],
    verb,
    content: [
      h('p', null, `It has ${format.plural(queue.messages_ready, 'ready message')}. `,
        redrive ? 'Each goes back to the end of the queue that dead-lettered it.' : 'They keep their order, and join the end of the other queue.'),
      !redrive && destinationField(queue),
      field('Only those that match', input('selector', { value: selector, placeholder: 'Every message' })),
      field('At most', input('limit', { type: 'number', min: 1, placeholder: 'No limit' })),
    ],
    async submit({ destination, selector: chosen, limit }) {
      const result = await send('POST', `${resource}/move`, { destination, redrive, selector: chosen, limit: limit ? Number(limit) : undefined });
      changed();
      const done = `${redrive ? 'Redrove' : 'Moved'} ${format.plural(result.moved, 'message')}`;
      if (result.reason) throw new Error(`${done}, then stopped: ${result.reason}`);
      toast(`${done}.`, result.skipped > 0 && ` ${format.count(result.skipped)} had no queue to go back to.`, result.more && ' More remain.');
    },
  });
}
