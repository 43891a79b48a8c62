import { get, path, send } from '../api.js';
import { vhostField } from '../declare.js';
import { confirm, dialog, field, input } from '../dialog.js';
import { h, patch } from '../dom.js';
import { poll } from '../poll.js';
import { actions, badge, button, empty, errorSlot, heading, name, table } from '../widgets.js';

const rights = ['Configure', 'Write', 'Read'];

function edit(user, taken, changed) {
  dialog({
    title: user ? ['Edit ', name(user.name)] : 'New user',
    verb: 'Save',
    content: [
      !user && field('Name', input('name', { required: true })),
      field('Password', input('password', { type: 'password', autocomplete: 'new-password', required: !user }), user && 'Leave it empty to keep the present one.'),
      field('Tags', input('tags', { value: user?.tags.join(', ') }), 'management, policymaker, monitoring or administrator. Without one, the user cannot open this console.'),
    ],
    async submit({ name: typed, password, tags }) {
      if (taken.has(typed)) throw new Error(`There is already a user “${typed}”.`);
      await send('PUT', path`users/${user?.name ?? typed}`, { password: password || undefined, tags: tags.split(/[\s,]+/).filter(Boolean) });
      changed();
    },
  });
}

async function grant(user, changed) {
  dialog({
    title: ['Set a permission for ', name(user.name)],
    verb: 'Grant',
    content: [
      await vhostField(), rights.map(right => field(right, input(right.toLowerCase(), { value: '.*' }))),
      h('small', null, 'Each is a regular expression for the names of queues and exchanges. An empty one allows nothing.'),
    ],
    async submit({ vhost, ...patterns }) {
      await send('PUT', path`permissions/${vhost}/${user.name}`, patterns);
      changed();
    },
  });
}

export function usersPage({ signal }) {
  const [problem, showProblem] = errorSlot();
  const rows = h('section.card.flush');
  let taken = new Set();
  const small = (label, onclick) => button(label, onclick, { class: 'small' });
  const remove = (title, text, verb, resource) => small(verb, () => confirm(title, text, verb, async () => {
    await send('DELETE', resource());
    refresh();
  }));
  const permission = p => h('div.titled', null, badge(name(p.vhost)),
    h('code', { title: rights.join(', ') }, rights.map(right => p[right.toLowerCase()] || '–').join('  ')),
    remove('Revoke this permission?', [name(p.user), ' will lose all access to ', name(p.vhost), '.'], 'Revoke', () => path`permissions/${p.vhost}/${p.user}`));

  const refresh = poll(signal, 5000, async cancel => {
    const [users, permissions] = await Promise.all([get('users', {}, cancel), get('permissions', {}, cancel)]);
    const granted = Map.groupBy(permissions, p => p.user);
    taken = new Set(users.map(user => user.name));
    patch(rows, users.length ? table([
      { title: 'Name', cell: user => h('b', null, name(user.name)) },
      { title: 'Tags', cell: user => h('div.titled', null, user.tags.map(tag => badge(name(tag), 'accent'))) },
      { title: 'May configure, write, read', cell: user => granted.get(user.name)?.map(permission) ?? h('span.faint', null, 'Nothing') },
      {
        title: '',
        cell: user => actions(small('Grant', () => grant(user, refresh)), small('Edit', () => edit(user, taken, refresh)),
          remove('Delete this user?', [name(user.name), ' will be deleted, and their connections closed.'], 'Delete', () => path`users/${user.name}`)),
      },
    ], users) : empty('No users yet', 'The user guest is never stored. It works only while every node listens on loopback alone.'));
  }, showProblem);

  return [heading('Users', actions(button('New user', () => edit(null, taken, refresh), { class: 'solid', 'data-key': 'n' }))), problem, rows];
}
