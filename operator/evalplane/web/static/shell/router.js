// All that the reader chose is in the address, after the #. Runs are named there by UID, so that a link lasts.
const VIEWS = new Map();
const KEPT_BETWEEN_VIEWS = ["lang", "theme", "baseline"];
let view = new URLSearchParams(location.hash.slice(1));

// routes()         {name: route}. They are loaded, and given to the functions below as {name: document}.
// title(documents) The heading.
// draw(documents)  The content. It is drawn again when a document, the language or one of `keys` changes.
// These may be left out:
// keys             The keys of the address that `draw` reads.
// facts, controls  Functions of the documents: texts below the heading, and elements beside it.
// update           A function of the documents, for changes that need no drawing. It runs after every change.
// tab              {place, text}: a link in the header. A report has it only if it holds the view's routes.
// under            The view whose tab is marked while this one shows.
// seconds          How often a served page loads the routes again. By default 30.
const addView = (name, parts) => VIEWS.set(name, { name, keys: [], seconds: 30, ...parts });
const currentView = () => VIEWS.get(view.get("view")) ?? VIEWS.get("matrix");

// A value of null removes its key. Another `view` starts afresh.
function addressWith(changes) {
  const address = new URLSearchParams(
    [...view].filter(([key]) => !("view" in changes) || KEPT_BETWEEN_VIEWS.includes(key)),
  );
  for (const [key, value] of Object.entries(changes)) value == null ? address.delete(key) : address.set(key, value);
  return address;
}

// Puts in the address what is already shown, such as a default that may be another tomorrow.
function pin(changes) {
  view = addressWith(changes);
  history.replaceState(null, "", `#${view}`);
}

// A step is something that the browser's Back undoes.
function go(changes, { step = false } = {}) {
  view = addressWith(changes);
  history[step ? "pushState" : "replaceState"](null, "", `#${view}`);
  draw();
}

// link({view: "matrix"}, {class: "title"}, "text"). The address may have changed since the link was drawn.
function link(changes, attributes, ...children) {
  const renew = ({ currentTarget }) => currentTarget.setAttribute("href", `#${addressWith(changes)}`);
  const events = { onpointerdown: renew, onclick: renew };
  return h("a", { href: `#${addressWith(changes)}`, ...events, ...attributes }, children);
}
