// Cuts a body into pieces to show, as [class, text]. Each generator is lazy, so
// the first screen of a large body costs no more than that of a small one.

const longestPiece = 4096;

/** Deeper nesting is not indented further, or the output would grow with its square. */
const deepestIndent = 24;

export function* textPieces(text, kind = '') {
  for (let at = 0; at < text.length;) {
    const end = at + longestPiece + (text.codePointAt(at + longestPiece - 1) > 0xffff ? 1 : 0);
    yield [kind, text.slice(at, end)];
    at = end;
  }
}

export function isJSON(text) {
  if (!/^\s*[[{]/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function stringEnd(text, at) {
  for (at++; at < text.length && text[at] !== '"';) at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}

/**
 * Indents valid JSON and changes only its white space. Parsing it and writing it
 * again would round long numbers, reorder keys and hide repeated ones.
 */
export function* jsonPieces(text) {
  const token = /\s*(\{\s*\}|\[\s*\]|[{}[\],:"]|[^\s{}[\],:"]+)/y;
  const colon = /\s*:/y;
  let depth = 0;
  const line = () => `\n${'  '.repeat(Math.min(depth, deepestIndent))}`;
  for (let match; (match = token.exec(text));) {
    const word = match[1];
    if (word === '"') {
      const start = token.lastIndex - 1;
      colon.lastIndex = token.lastIndex = stringEnd(text, start);
      yield* textPieces(text.slice(start, token.lastIndex), colon.test(text) ? 'key' : 'string');
    } else if (word === '{' || word === '[') {
      depth++;
      yield ['', word + line()];
    } else if (word === '}' || word === ']') {
      depth--;
      yield ['', line() + word];
    } else if (word === ',' || word === ':') {
      yield ['', word + (word === ',' ? line() : ' ')];
    } else if ('{['.includes(word[0])) {
      yield ['', word[0] + word.at(-1)];
    } else {
      yield* textPieces(word, 'literal');
    }
  }
}

export function* hexPieces(bytes) {
  const hex = (n, digits) => n.toString(16).padStart(digits, '0');
  for (let at = 0; at < bytes.length; at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    yield ['faint', `${hex(at, 6)}  `];
    yield ['', `${row.map(byte => hex(byte, 2)).join(' ').padEnd(47)}  `];
    yield ['string', `${row.map(byte => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : '·')).join('')}\n`];
  }
}
