// The matrix itself. It is one tab stop, and the arrow keys move within it.
addTexts({
  matrix: ["Matrix", "矩阵"],
  counts: ["Models: {0} · Benchmarks: {1}", "{0} 个模型 · {1} 项基准"],
  newest: ["Newest run: {0}", "最新运行：{0}"],
  filter: ["Filter models", "筛选模型"],
  sortBy: ["Sort by {0}", "按 {0} 排序"],
  makeBaseline: ["Use {0} as the baseline", "以 {0} 为基线"],
  tally: ["Significantly better on {0}, worse on {1}", "{0} 项显著变好，{1} 项显著变差"],
  empty: ["No scores yet", "还没有分数"],
  emptyHint: [
    "Each run that finishes adds its scores here. Start one:",
    "每次运行完成后，分数都会显示在这里。先运行一次：",
  ],
  noMatch: ["No model matches the filter.", "没有符合筛选条件的模型。"],
  significant: ["Significant at 5%:", "在 5% 水平上显著："],
  chooseBaseline: ["Choose a baseline to see what changed.", "选择基线即可查看变化。"],
  "category.chinese": ["chinese", "中文"],
  "category.code": ["code", "代码"],
  "category.general": ["general", "通用"],
  "category.hardware": ["hardware", "硬件"],
  "category.instruction-following": ["instruction following", "指令遵循"],
  "category.knowledge": ["knowledge", "知识"],
  "category.math": ["math", "数学"],
  "category.product": ["product", "产品"],
  "category.safety": ["safety", "安全"],
});

const categoryName = (name) => (TEXT[`category.${name}`] ? t(`category.${name}`) : name);

addView("matrix", {
  tab: { place: 1, text: "matrix" },
  routes: () => ({ matrix: "matrix" }),
  keys: ["baseline", "sort", "series"],
  title: () => t("title"),
  facts({ matrix }) {
    const newest = prepared(matrix).models.reduce((most, row) => Math.max(most, row.newest), 0);
    return [
      t("counts", count(matrix.models.length), count(matrix.benchmarks.length)),
      newest && t("newest", moment(newest)),
    ];
  },
  controls: ({ matrix }) => matrix.models.length > 0 && matrixControls(prepared(matrix)),
  draw(documents) {
    const matrix = prepared(documents.matrix);
    const baseline = baselineOf(matrix);
    return [
      matrix.models.length ? matrixCard(matrix, baseline) : emptyCard(),
      curvesSection(matrix, baseline),
      judgesSection(matrix),
    ];
  },
  update: () => board.querySelectorAll(".matrix").forEach(filterRows),
});

function baselineOf(matrix) {
  const wanted = view.get("baseline") ?? settings.baseline ?? matrix.usualBaseline;
  return matrix.models.find((row) => row.name === wanted);
}

const matrixControls = (matrix, baseline = baselineOf(matrix)) => [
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
];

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
  if (matrix.isPrepared) return matrix;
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
  return Object.assign(matrix, { isPrepared: true, usualBaseline: rows.get(compared[0]?.score.deltaFrom)?.name });
}

function matrixCard(matrix, baseline) {
  const rows = sorted(matrix.models, matrix).filter((row) => row !== baseline);
  const groups = [...Map.groupBy(matrix.benchmarks, (column) => column.category)];
  const starts = new Set(groups.map(([, columns]) => columns[0]));
  const edge = (column) => (starts.has(column) ? "start" : "");
  const table = h(
    "table.matrix",
    { "aria-label": t("title"), onkeydown: moveFocus, onfocusin: ({ target }) => makeTabStop(table, target) },
    h(
      "thead",
      {},
      h(
        "tr.groups",
        {},
        h("td.name"),
        groups.map(([name, columns]) =>
          h("th.start", { colspan: columns.length, scope: "colgroup" }, categoryName(name)),
        ),
      ),
      h(
        "tr.titles",
        {},
        h("th.name", { scope: "col" }, t("model")),
        matrix.benchmarks.map((each) => columnHead(each, edge(each))),
      ),
      // Here it stays in sight while the others scroll.
      baseline && matrixRow(baseline, matrix.benchmarks, baseline, edge),
    ),
    h(
      "tbody",
      {},
      rows.map((row) => matrixRow(row, matrix.benchmarks, baseline, edge)),
    ),
  );
  const { style } = document.documentElement;
  style.setProperty("--columns", matrix.benchmarks.length);
  style.setProperty("--letters", Math.max(...matrix.models.map((row) => row.name.length)));
  return h(
    "section.card",
    {},
    h("div.frame", { "data-scroll": true }, table),
    h("p.notice", { id: "unmatched" }, t("noMatch")),
    legend(matrix, baseline),
  );
}

// Rows are hidden, since drawing them anew would be too slow for each key that is typed.
function filterRows(table) {
  const wanted = (view.get("filter") ?? "").trim().toLowerCase();
  const matches = (row) => row.querySelector(".who").textContent.toLowerCase().includes(wanted);
  for (const row of table.tBodies[0].rows) row.hidden = !matches(row);
  document.getElementById("unmatched").hidden = [...table.rows].slice(2).some(matches);
  if (!table.querySelector("tr:not([hidden]) [tabindex='0']")) {
    makeTabStop(table, table.querySelector("tr:not([hidden]) .cell") ?? table.querySelector("button"));
  }
}

// Best first. A subset or a score of another version cannot be ranked with the rest, and follows it.
function sorted(rows, matrix) {
  const column = matrix.benchmarks.find((each) => each.name === view.get("sort"));
  if (!column) return rows;
  const rank = (row) => {
    const cell = row.cells.get(column.name);
    if (cell?.value == null) return [2, 0];
    return subsetOf(cell) || cell.version !== column.version
      ? [1, 0]
      : [0, column.metric.direction === "lower" ? cell.value : -cell.value];
  };
  return rows.toSorted((one, other) => rank(one)[0] - rank(other)[0] || rank(one)[1] - rank(other)[1]);
}

function columnHead(column, edge) {
  const { metric } = column;
  const [title, active] = [translated(column.title), view.get("sort") === column.name];
  const lower = metric.direction === "lower";
  const about = [
    t("sortBy", title),
    translated(column.summary),
    metric.card?.meaning,
    t(`direction.${metric.direction}`),
  ];
  return h(
    `th.${edge}`,
    { scope: "col", "aria-sort": active && (lower ? "ascending" : "descending") },
    h(
      "button",
      {
        tabindex: -1,
        "data-key": `sort/${column.name}`,
        title: about.filter(Boolean).join("\n"),
        onclick: () => go({ sort: active ? null : column.name }),
      },
      h("span.title", {}, title),
      h("span.hint", {}, translated(metric.label), metric.card?.unit && ` (${metric.card.unit})`, lower && " ↓"),
    ),
  );
}

function matrixRow(row, columns, baseline, edge) {
  const tally = { better: 0, worse: 0, moved: 0 };
  const cells = columns.map((column) => {
    const cell = row.cells.get(column.name);
    if (!cell) return h(`td.blank.${edge(column)}`, {}, "–");
    const base = row !== baseline && baseFor(cell, baseline, column);
    const change = base ? storedChange(base, cell, column.metric.direction) : null;
    if (change?.significant) tally[change.significant] += 1;
    return h(`td.${edge(column)}`, {}, cellButton(row, column, cell, base, change));
  });
  const name = h(
    "button",
    {
      tabindex: -1,
      "data-key": `row/${row.name}`,
      title: t("makeBaseline", row.name),
      onclick: () => go({ baseline: row.name }),
    },
    h(
      "span.who",
      {},
      h("span.title", {}, row.name),
      row.series && h("span.hint", {}, row.series, row.step != null && ` · ${t("step", count(row.step))}`),
    ),
    row === baseline
      ? h("span.pill.accent", {}, t("baseline"))
      : h(
          "span.tally",
          { title: t("tally", tally.better, tally.worse) },
          ["better", "worse"].map(
            (kind) => tally[kind] > 0 && h(`span.pill.${kind}`, {}, h("span.sign", {}, SIGNS[kind][0]), tally[kind]),
          ),
        ),
  );
  return h(`tr.${row === baseline ? "base" : ""}`, {}, h("th.name", { scope: "row" }, name), cells);
}

function cellButton(row, column, cell, base, change) {
  const interval = intervalOf(cell, cell.ratio);
  const about = [
    `${row.name}, ${translated(column.title)}: ${scoreText(cell)}${interval ? ` (${interval})` : ""}`,
    cell.marks.map((mark) => markText(cell, mark)).join(" · "),
    change && `${signed(change.value, cell.ratio)} ${t("against", base.run)}: ${changeText(change, cell.ratio)}`,
    cell.reason,
  ].filter(Boolean);
  const apart = cell.value == null || subsetOf(cell) || cell.version !== column.version;
  return h(
    `button.cell.${change?.significant ?? ""}.${apart ? "apart" : ""}.${scoresOf(cell).some((score) => inReport(column, score)) ? "held" : ""}`,
    {
      tabindex: -1,
      "data-key": `cell/${column.name}/${row.name}`,
      "data-test": change?.test,
      title: about.join("\n"),
      "aria-label": about.join(". "),
      onclick: () => openCell(row, column),
    },
    cell.value == null
      ? h("span.hint", {}, scoreText(cell))
      : h(
          "span.value",
          {},
          bare(cell.value, cell.ratio),
          cell.ratio && h("small", {}, "%"),
          h("span.marks", {}, marksOf(cell)),
        ),
    change ? changeChip(change, cell.ratio) : cell.ratio && cell.value != null && h("span.track", {}, bar(cell.value)),
  );
}

function legend(matrix, baseline) {
  const used = new Set(matrix.models.flatMap((row) => [...row.cells.values()].flatMap((cell) => cell.marks)));
  const has = (direction) => matrix.benchmarks.some((column) => column.metric.direction === direction);
  const item = (key, text) => h("span.item", {}, key, text);
  const signs = ["better", "worse", ...(has("neutral") ? ["moved"] : [])];
  return h(
    "div.legend",
    {},
    baseline
      ? h(
          "div",
          {},
          t("significant"),
          signs.map((kind) => h(`span.pill.${kind}`, {}, h("span.sign", {}, SIGNS[kind][0]), t(kind))),
          item(h("span.sign", {}, "▲▼"), t("test.paired")),
          item(h("span.sign", {}, "△▽"), t("test.unpaired")),
        )
      : h("div", {}, t("chooseBaseline")),
    h(
      "div",
      {},
      Object.entries(LETTERS).map(
        ([mark, letter]) => used.has(mark) && item(h("span.mark", {}, letter), t(`mark.${mark}`)),
      ),
      has("lower") && item("↓ ", t("direction.lower")),
      [...blocks.keys()].some((route) => route.startsWith("results/")) && item(h("span.dot"), t("held")),
    ),
  );
}

function makeTabStop(table, button) {
  table.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  button.setAttribute("tabindex", 0);
}

function moveFocus(event) {
  const place = event.target.closest("td, th");
  const rows = [...event.currentTarget.rows].slice(1).filter((row) => !row.hidden);
  const [across, down] = [[...place.parentElement.cells], rows.map((row) => row.cells[place.cellIndex])];
  const [column, row] = [across.indexOf(place), down.indexOf(place)];
  const ahead = {
    ArrowRight: across.slice(column + 1),
    ArrowLeft: across.slice(0, column).reverse(),
    ArrowDown: down.slice(row + 1),
    ArrowUp: down.slice(0, row).reverse(),
    PageDown: down.slice(row + 1, row + 11).reverse(),
    PageUp: down.slice(Math.max(0, row - 10), row),
    Home: across,
    End: across.toReversed(),
  }[event.key];
  if (!ahead || event.altKey || event.metaKey) return;
  event.preventDefault();
  ahead
    .map((each) => each.querySelector("button"))
    .find(Boolean)
    ?.focus();
}
