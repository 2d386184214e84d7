// A model's text, with its Markdown, code and mathematics shown as such. The libraries only take it apart: no HTML is
// parsed, and no link or image is made. Whatever is not known here shows as it was written.
const LONGEST_FORMATTED = 20_000;
const DISPLAY_MATH = /^(?:\$\$([^]+?)\$\$|\\\[([^]+?)\\\]|(\\begin\{((?:align|equation|gather)\*?)\}[^]+?\\end\{\4\}))/;
// Dollars count by Pandoc's rule, so that prices stay prices.
const INLINE_MATH = /^(?:\\\(([^]+?)\\\)|\$(?!\s)((?:\\.|[^$\\\n])+?)(?<!\s)\$(?!\d))/;
const BARE_CODE = /^(?: {4}|\t)|^[ \t]*[{[]\s*["{[]/;
const CODE_LINE =
  /^(?:(?:async )?def \w+\(|class \w+.*[:{]$|import [\w.]+( as \w+)?$|from [\w.]+ import |#include\b|endmodule\b)/m;

function mathToken(source, pattern) {
  const found = pattern.exec(source);
  return (
    found && { type: "math", raw: found[0], tex: found[1] ?? found[2] ?? found[3], display: pattern === DISPLAY_MATH }
  );
}

const markdown = new marked.Marked({
  // These would drop characters that a model means, as in ~5 or a line of dashes.
  tokenizer: { html() {}, tag() {}, def() {}, del() {}, lheading() {} },
  extensions: [
    { name: "mathBlock", level: "block", tokenizer: (source) => mathToken(source, DISPLAY_MATH) },
    {
      name: "math",
      level: "inline",
      start: (source) => /\$|\\[[(]|\\begin\{/.exec(source)?.index,
      tokenizer: (source) => mathToken(source, DISPLAY_MATH) ?? mathToken(source, INLINE_MATH),
    },
  ],
});

function formula({ raw, tex, display }) {
  const holder = h(`span.formula.${display ? "display" : ""}`, { title: tex });
  try {
    temml.render(tex, holder, {
      displayMode: display,
      throwOnError: true,
      trust: false,
      maxSize: [10, 100],
      maxExpand: 500,
    });
  } catch {
    return raw;
  }
  // \ref makes a link and \label an id, with or without trust.
  return holder.querySelector("a, [href], [id]") ? raw : holder;
}

const codeBlock = (text, name) => h("pre.code", { dir: "ltr" }, name && h("span.hint", {}, name), h("code", {}, text));
const lettersOf = (text) => text.replace(/[^\p{L}\p{N}]/gu, "");

const TOKEN_VIEWS = {
  space: () => null,
  hr: () => h("hr"),
  br: () => "\n",
  math: formula,
  paragraph: ({ tokens }) => h("p", {}, tokenViews(tokens)),
  blockquote: ({ tokens }) => h("blockquote", {}, tokenViews(tokens)),
  text: ({ tokens, raw }) => (tokens ? tokenViews(tokens) : raw),
  codespan: ({ text }) => h("code", {}, text),
  code: ({ text, lang }) => codeBlock(text, lang),
  // The marks stay, since a final answer often follows ####.
  heading: ({ depth, tokens }) => h("p.headline", {}, h("span.hint", {}, `${"#".repeat(depth)} `), tokenViews(tokens)),
  list: ({ ordered, items }) =>
    h(
      ordered ? "ol" : "ul",
      {},
      items.map(({ raw, tokens }) => h("li", { value: ordered && parseInt(raw, 10) }, tokenViews(tokens))),
    ),
  table({ raw, header, rows }) {
    const row = (tag, cells) =>
      h(
        "tr",
        {},
        cells.map(({ tokens }) => h(tag, {}, tokenViews(tokens))),
      );
    // Markdown drops the cells that a row has too many.
    const isWhole =
      lettersOf(raw) ===
      lettersOf(
        [header, ...rows]
          .flat()
          .map(({ text }) => text)
          .join(""),
      );
    return isWhole
      ? h(
          "table",
          {},
          row("th", header),
          rows.map((cells) => row("td", cells)),
        )
      : h("p", {}, raw);
  },
};

const tokenViews = (tokens) =>
  tokens.map((token, index) => {
    if (token.type !== "strong" && token.type !== "em") return (TOKEN_VIEWS[token.type] ?? (() => token.raw))(token);
    // Neither __init__ nor 2*3*4 is emphasis.
    const isJoined = /[\w)]$/.test(tokens[index - 1]?.raw ?? "") && /^[\w(]/.test(tokens[index + 1]?.raw ?? "");
    return token.raw[0] === "_" || isJoined ? token.raw : h(token.type, {}, tokenViews(token.tokens));
  });

const plainPassage = (text, kind = "") => h(`div.passage.plain.${kind}`, { dir: "auto" }, text);

function richPassage(text, kind = "") {
  const isCode = !text.includes("```") && (BARE_CODE.test(text) || CODE_LINE.test(text));
  if (view.has("plain") || isCode || text.length > LONGEST_FORMATTED) return plainPassage(text, kind);
  try {
    return h(`div.passage.rich.${kind}`, { dir: "auto" }, tokenViews(markdown.lexer(text)));
  } catch {
    return plainPassage(text, kind); // It is nested too deeply.
  }
}

// A reference in mathematics comes without its dollars.
const referencePassage = (text) =>
  !view.has("plain") && /\\[a-z]{2}/.test(text) && !/[$\n]|\\[[(]|[a-z]{3} [a-z]{3}/.test(text)
    ? h("div.passage.rich", {}, formula({ raw: text, tex: text, display: false }))
    : richPassage(text);
