// Elements are built, never parsed, so whatever a model or a manifest wrote stays text.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

// h("span.mark.quiet", {title: "…"}, "text")
function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes.filter(Boolean));
  return element;
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const heading = (tag, title, hint, ...controls) =>
  h("div.heading", {}, h(tag, {}, title), hint && h("span.hint", {}, hint), controls);

const panel = (id, title, hint, ...children) =>
  h("section.panel", { id, "aria-label": title }, heading("h3", title, hint), children);

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
const notice = (text, kind = "") => h(`p.notice.${kind}`, {}, withCode(text));

const listing = (headings, rows) =>
  h(
    "div.scroll",
    { tabindex: 0 },
    h(
      "table.listing",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((text) => h("th", { scope: "col" }, text)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((cells) =>
          h(
            "tr",
            {},
            cells.map((cell) => h("td", {}, cell)),
          ),
        ),
      ),
    ),
  );

// Redraws, and leaves the keyboard and the scroll bars where they were.
function redraw(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
  const scrolled = [...element.querySelectorAll("[data-scroll]")].map((each) => [each.scrollLeft, each.scrollTop]);
  put(element, children);
  element.querySelectorAll("[data-scroll]").forEach((each, index) => each.scrollTo(...(scrolled[index] ?? [0, 0])));
  if (focused) keyed(element, focused)?.focus({ preventScroll: true });
}

const keyed = (element, key) => [...element.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
