// Highlights in text that is already drawn: where two answers differ, and what a search found.
const WORD_OR_SIGN =
  /\p{N}+(?:[.,]\p{N}+)*|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{M}])+|\S\p{M}*/gu;
const DIFF_MILLISECONDS = 500;

// Each match of a pattern, as {node, start, end, text}.
function matchesIn(element, pattern) {
  const [walker, found] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), []];
  for (let node; (node = walker.nextNode());)
    for (const { 0: text, index } of node.data.matchAll(pattern))
      found.push({ node, start: index, end: index + text.length, text });
  return found;
}

// Neighbours share one element. They are wrapped from the last, so that the places of the others hold.
function wrapMatches(matches, tag) {
  const joined = [];
  for (const match of matches) {
    const last = joined.at(-1);
    if (last?.node === match.node && /^ *$/.test(match.node.data.slice(last.end, match.start))) last.end = match.end;
    else joined.push({ ...match });
  }
  for (const { node, start, end } of joined.reverse()) {
    if (node.parentElement.closest("math")) {
      node.parentElement.classList.add(tag === "mark" ? "found" : tag);
      continue;
    }
    const part = node.splitText(start);
    part.splitText(end - start);
    part.replaceWith(h(tag, {}, part.data));
  }
}

// False if the texts are too long and too unlike to be compared at once.
function highlightDifferences(before, after) {
  const sides = [before, after].map((element) => matchesIn(element, WORD_OR_SIGN));
  const changes = Diff.diffArrays(...sides, {
    comparator: (one, other) => one.text === other.text,
    timeout: DIFF_MILLISECONDS,
  });
  if (!changes) return false;
  wrapMatches(
    changes.flatMap(({ removed, value }) => (removed ? value : [])),
    "del",
  );
  wrapMatches(
    changes.flatMap(({ added, value }) => (added ? value : [])),
    "ins",
  );
  return true;
}

function highlightTerms(element, terms) {
  if (!terms.length) return;
  const pattern = terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replaceAll(" ", "\\s+")).join("|");
  wrapMatches(matchesIn(element, new RegExp(pattern, "giu")), "mark");
}
