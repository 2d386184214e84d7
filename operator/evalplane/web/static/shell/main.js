// Loads what the address asks for, draws each part when what it depends on has changed, and keeps it up to date.
const [masthead, board, trouble] = ["masthead", "board", "trouble"].map((id) => document.getElementById(id));
const drawn = new Map();
const loaded = new Map();
let editions = 0;
let refreshing = null;

function whenChanged(part, state, drawPart) {
  const now = () => JSON.stringify([language(), ...state()]);
  if (drawn.get(part) !== now()) drawPart();
  // Drawing may have pinned a key.
  drawn.set(part, now());
}

// An opened result takes its model's history from the matrix.
const wantedRoutes = () => [
  ...new Set([...Object.values(currentView().routes()), ...(view.has("benchmark") ? ["matrix"] : [])]),
];

// What was read before stays when reading fails, and keeps its identity while its text does.
async function reload(route) {
  const before = loaded.get(route);
  try {
    const text = await loadText(route);
    const same = text === before?.text;
    loaded.set(route, same ? { ...before, error: null } : { text, document: JSON.parse(text), edition: ++editions });
  } catch (error) {
    loaded.set(route, { ...before, error: error.message });
  }
}

async function draw() {
  for (const route of loaded.keys()) if (!wantedRoutes().includes(route)) loaded.delete(route);
  const missing = wantedRoutes().filter((route) => !loaded.has(route));
  if (missing.length) {
    board.ariaBusy = "true";
    await Promise.all(missing.map(reload));
    if (wantedRoutes().some((route) => !loaded.has(route))) return;
    refreshLater();
  }
  board.ariaBusy = null;
  document.documentElement.lang = language() === "zh" ? "zh-CN" : "en";
  document.documentElement.dataset.theme = view.get("theme") ?? "";
  drawTrouble();
  drawView(currentView());
  const matrix = view.has("benchmark") ? loaded.get("matrix").document : null;
  const state = () => [Boolean(matrix), ...["benchmark", "run", "against", "metric"].map((key) => view.get(key))];
  whenChanged("sheet", state, () => drawSheet(matrix));
}

function drawTrouble() {
  const failed = [...loaded.values()].find(({ error }) => error);
  trouble.hidden = !failed;
  if (failed) put(trouble, withCode(failed.document ? t("stale", failed.error) : failed.error));
}

function drawView(shown) {
  const read = Object.entries(shown.routes()).map(([name, route]) => [name, loaded.get(route)]);
  const isWhole = read.every(([, each]) => each.document);
  const documents = isWhole && Object.fromEntries(read.map(([name, each]) => [name, each.document]));
  const state = () => [shown.name, read.map(([, each]) => each.edition), shown.keys.map((key) => view.get(key))];
  const isAnother = board.dataset.view !== shown.name;
  whenChanged("board", state, () => {
    if (isAnother) put(board);
    redraw(board, documents && shown.draw(documents));
    redraw(masthead, topBar(shown, documents));
    document.title = documents ? `${shown.title(documents)} · evalplane` : "evalplane";
  });
  if (isAnother) scrollTo(0, 0);
  board.dataset.view = shown.name;
  if (documents) shown.update?.(documents);
}

function topBar(shown, documents) {
  const facts = [
    ...((documents && shown.facts?.(documents)) || []),
    settings.written && t("written", moment(settings.written)),
  ];
  const tabs = [...VIEWS.values()]
    .filter((each) => each.tab && Object.values(each.routes()).every(holds))
    .sort((one, other) => one.tab.place - other.tab.place)
    .map(({ name, tab }) =>
      link(
        { view: name },
        { "data-key": `view/${name}`, "aria-current": name === (shown.under ?? shown.name) && "page" },
        t(tab.text),
      ),
    );
  const isDark = () =>
    (view.get("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  return [
    h("span.logo", { "aria-hidden": "true" }, h("i"), h("i"), h("i"), h("i")),
    h(
      "div.who",
      {},
      h("h1", {}, documents ? shown.title(documents) : "evalplane"),
      h("span.hint", {}, facts.filter(Boolean).join(" · ")),
    ),
    tabs.length > 1 && h("nav", { "aria-label": t("views") }, tabs),
    h("div.controls", {}, documents && shown.controls?.(documents)),
    h(
      "div.switches",
      {},
      settings.shared &&
        h("a.control", { href: "/", title: t("namespaces", settings.viewer) }, location.pathname.split("/")[2]),
      h(
        "button.control",
        { "data-key": "lang", onclick: () => go({ lang: language() === "zh" ? "en" : "zh" }) },
        t("otherLanguage"),
      ),
      h(
        "button.control",
        {
          "data-key": "theme",
          "aria-label": t("theme"),
          title: t("theme"),
          onclick: () => go({ theme: isDark() ? "light" : "dark" }),
        },
        h("span.moon"),
      ),
    ),
  ];
}

function refreshLater() {
  clearTimeout(refreshing);
  if (!settings.served) return;
  refreshing = setTimeout(async () => {
    if (!document.hidden && !sheet.open) await Promise.all(wantedRoutes().map(reload)).then(draw);
    refreshLater();
  }, 1000 * currentView().seconds);
}

addEventListener("hashchange", async () => {
  view = new URLSearchParams(location.hash.slice(1));
  await draw();
  if (sheet.querySelector(".browser")) showSamples();
});
addEventListener("keydown", (event) => {
  const search = (sheet.open ? sheet : document).querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});
draw();
