import { path, send } from '../api.js';
import { confirm } from '../dialog.js';
import { h } from '../dom.js';
import * as format from '../format.js';
import { pagedList } from '../list.js';
import { badge, button, figure, heading, name } from '../widgets.js';

export function connectionsPage(visit) {
  const close = connection => confirm('Close this connection?',
    [name(connection.name), ' will be closed, and the messages that it holds requeued.'], 'Close connection', async () => {
      await send('DELETE', path`connections/${connection.name}`);
      list.refresh();
    });
  const client = ({ client_properties: told }) => format.value(told?.connection_name ?? told?.product ?? '');
  const list = pagedList(visit, {
    resource: 'connections',
    noun: 'connections',
    hint: 'AMQP clients appear here, whichever node they connect to.',
    columns: [
      { title: 'Connection', sort: 'name', cell: c => h('div.titled', null, name(c.name), c.ssl && badge('TLS', 'good'), c.state !== 'running' && badge(c.state, 'warn')) },
      { title: 'Client', minor: true, cell: c => name(client(c)) },
      { title: 'User', sort: 'user', cell: c => name(c.user) },
      { title: 'Virtual host', sort: 'vhost', minor: true, cell: c => name(c.vhost) },
      { title: 'Node', sort: 'node', minor: true, cell: c => name(c.node) },
      { title: 'Protocol', minor: true, cell: c => c.protocol },
      { title: 'Channels', sort: 'channels', number: true, minor: true, cell: c => figure(c.channels) },
      { title: 'Open for', number: true, minor: true, cell: c => format.duration(Date.now() - c.connected_at) },
      { title: '', number: true, cell: c => button('Close', () => close(c), { class: 'small' }) },
    ],
  });
  return [heading('Connections'), list.element];
}
