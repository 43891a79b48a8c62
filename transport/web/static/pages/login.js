import { logIn } from '../api.js';
import { field, input } from '../dialog.js';
import { h } from '../dom.js';
import { errorSlot } from '../widgets.js';

export function loginPage(notice, entered) {
  const [problem, showProblem] = errorSlot();
  const user = input('user', { autocomplete: 'username', required: true });
  const password = input('password', { type: 'password', autocomplete: 'current-password', required: true });
  const go = h('button.solid', null, 'Log in');
  showProblem(notice && { message: notice });

  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    try {
      await logIn(user.value, password.value);
      entered();
    } catch (error) {
      showProblem({ message: error.message });
      password.select();
      go.disabled = false;
    }
  }

  return h('main.login', null, h('form.card', { onsubmit },
    h('h1.brand', null, h('img', { src: 'console/icon.svg', alt: '' }), 'Sluice'),
    field('User', user), field('Password', password), problem, go,
    ['localhost', '127.0.0.1', '[::1]'].includes(location.hostname)
      && h('small', null, 'A broker on loopback without an administrator’s password lets in ', h('code', null, 'guest'), ' / ', h('code', null, 'guest'), '.')));
}
