// Builds and updates elements. A string given to any of these becomes a text
// node: nothing in the console parses HTML.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith('on')) element[name] = value;
    else if (name === 'style') Object.assign(element.style, value); // the policy forbids the attribute
    else element.setAttribute(name, value === true ? '' : value);
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

function nodes(children) {
  return children.flat(Infinity)
    .filter(child => child != null && child !== false && child !== '')
    .map(child => (child instanceof Node ? child : new Text(child)));
}

/** Makes an element from a tag with classes, such as 'td.number'. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = fill(document.createElement(tag), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

export function replace(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/**
 * Makes the parent's children look like the given ones, and keeps the elements
 * that are there, so that a refresh takes away neither focus nor a selection.
 * Of the handlers it carries over only onclick: it is not for forms.
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (!(old instanceof Text)) patchElement(old, next);
    else if (old.data !== next.data) old.data = next.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(old, next) {
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === 'style') old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  old.onclick = next.onclick;
  patch(old, [...next.childNodes]);
}
