/** Lays JSON out by its tokens. Parsing it would round long numbers, reorder keys and drop repeated ones. */

export interface Token {
  readonly kind: 'key' | 'string' | 'number' | 'literal' | 'plain';
  readonly text: string;
}

const TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
/** Deeper levels get no more indentation, or the text would grow with the square of the depth. */
const MAX_INDENT = 20;

/** `undefined` if it is valid. */
export function problemWithJson(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}

/** `json` must be valid. */
export function layOut(json: string): Token[] {
  const words = json.match(TOKEN) ?? [];
  let depth = 0;
  const lineBreak = () => `\n${'  '.repeat(Math.min(depth, MAX_INDENT))}`;
  return words.map((word, index): Token => {
    if (word === '{' || word === '[') depth++;
    if (word === '}' || word === ']') depth--;
    if (word === '{' || word === '[' || word === ',') return { kind: 'plain', text: word + lineBreak() };
    if (word === '}' || word === ']') return { kind: 'plain', text: lineBreak() + word };
    if (word === ':') return { kind: 'plain', text: ': ' };
    if (word[0] === '"') return { kind: words[index + 1] === ':' ? 'key' : 'string', text: word };
    if (word[0] === '{' || word[0] === '[') return { kind: 'plain', text: word.replace(/\s/g, '') };
    return { kind: /^[tfn]/.test(word) ? 'literal' : 'number', text: word };
  });
}

export function indented(json: string): string {
  return layOut(json)
    .map(({ text }) => text)
    .join('');
}
