// Draws each part of the page when what it depends on has changed, and keeps a served page up to date.
const REFRESH_MILLISECONDS = 30_000;
const [masthead, board, trouble] = ["masthead", "board", "trouble"].map((id) => document.getElementById(id));
const drawn = new Map();
let current = null;
let loaded = "";
let edition = 0;

function whenChanged(part, keys, drawPart) {
  const state = JSON.stringify([edition, language(), ...keys.map((key) => view.get(key))]);
  if (drawn.get(part) !== state) drawPart();
  drawn.set(part, state);
}

function draw() {
  if (!current) return;
  const baseline = current.models.find(
    (row) => row.name === (view.get("baseline") ?? settings.baseline ?? current.usualBaseline),
  );
  document.documentElement.lang = language() === "zh" ? "zh-CN" : "en";
  document.documentElement.dataset.theme = view.get("theme") ?? "";
  document.title = `${t("title")} · evalplane`;
  whenChanged("bar", ["baseline"], () => redraw(masthead, topBar(current, baseline)));
  whenChanged("board", ["baseline", "sort", "series"], () =>
    redraw(
      board,
      current.models.length ? matrixCard(current, baseline) : emptyCard(),
      curvesSection(current, baseline),
      judgesSection(current),
    ),
  );
  board.querySelectorAll(".matrix").forEach(filterRows);
  whenChanged("sheet", ["baseline", "model", "benchmark", "run", "against"], () => drawSheet(current, baseline));
}

function topBar(matrix, baseline) {
  const newest = matrix.models.reduce((most, row) => Math.max(most, row.newest), 0);
  const facts = [
    t("counts", count(matrix.models.length), count(matrix.benchmarks.length)),
    newest && t("newest", moment(newest)),
    settings.written && t("written", moment(settings.written)),
  ];
  const isDark = () =>
    (view.get("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  return [
    h("span.logo", { "aria-hidden": "true" }, h("i"), h("i"), h("i"), h("i")),
    h("div.who", {}, h("h1", {}, t("title")), h("span.hint", {}, facts.filter(Boolean).join(" · "))),
    h(
      "div.controls",
      {},
      matrix.models.length > 0 && [
        h(
          "label.lead",
          {},
          t("baseline"),
          h(
            "select",
            { id: "baseline", "data-key": "baseline", onchange: ({ target }) => go({ baseline: target.value }) },
            h("option", { value: "" }, t("none")),
            matrix.models.map((row) => h("option", { value: row.name, selected: row === baseline }, row.name)),
          ),
        ),
        h("input", {
          type: "search",
          "data-key": "filter",
          value: view.get("filter"),
          placeholder: t("filter"),
          "aria-label": t("filter"),
          oninput: ({ target }) => go({ filter: target.value || null }),
        }),
      ],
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

const emptyCard = () =>
  h(
    "section.card.empty",
    {},
    h("h2", {}, t("empty")),
    h("p.hint", {}, t("emptyHint")),
    h("code", {}, "evalplane run gsm8k -m MODEL"),
  );

// With the model that the newest comparison was made against, which is the baseline until the reader chooses one.
function prepared(matrix) {
  const scores = [];
  for (const row of matrix.models) {
    row.cells = new Map(Object.entries(row.cells));
    const own = [...row.cells.values()]
      .flatMap(scoresOf)
      .map((score) => ({ row, score, time: Date.parse(score.time) || 0 }));
    row.newest = own.reduce((most, { time }) => Math.max(most, time), 0);
    scores.push(own);
  }
  const rows = new Map(scores.flat().map(({ row, score }) => [score.uid, row]));
  const compared = scores
    .flat()
    .filter(({ score }) => rows.has(score.deltaFrom))
    .sort((one, other) => other.time - one.time);
  return { ...matrix, usualBaseline: rows.get(compared[0]?.score.deltaFrom)?.name };
}

async function refresh() {
  try {
    const matrix = await load("matrix");
    trouble.hidden = true;
    const text = JSON.stringify(matrix);
    if (text === loaded || (current && sheet.open)) return;
    [loaded, current, edition] = [text, prepared(matrix), edition + 1];
  } catch (error) {
    put(trouble, current ? t("stale", error.message) : error.message).hidden = false;
  }
  draw();
}

addEventListener("hashchange", () => ((view = new URLSearchParams(location.hash.slice(1))), draw()));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || sheet.open || event.target.matches("input")) return;
  event.preventDefault();
  keyed(masthead, "filter")?.focus();
});
if (settings.served) setInterval(() => document.hidden || sheet.open || refresh(), REFRESH_MILLISECONDS);
refresh();
