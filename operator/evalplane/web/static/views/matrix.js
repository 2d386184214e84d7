// The matrix itself. It is one tab stop, and the arrow keys move within it.
addTexts({
  baselineGone: [
    "The link's baseline, {0}, is not here. It may have been pruned.",
    "链接中的基线 {0} 不在这里，可能已被清理。",
  ],
  comparing: ["Comparing…", "正在比较…"],
  notCompared: ["Some scores could not be compared. {0}", "部分分数无法比较。{0}"],
  sortWorstFirst: ["Sort by {0}, worst first", "按 {0} 排序，最差的在前"],
  unsort: ["Stop sorting by {0}", "取消按 {0} 排序"],
  "row.Pending": ["Pending", "等待中"],
  "row.Queued": ["Queued", "排队中"],
  "row.Running": ["Running", "运行中"],
  "row.Suspended": ["Suspended", "已暂停"],
  "row.Failed": ["Failed", "运行失败"],
  "row.gate.Passed": ["Gate Passed", "门禁通过"],
  "row.gate.Failed": ["Gate Failed", "门禁未通过"],
  "row.gate.Inconclusive": ["Gate Inconclusive", "门禁无定论"],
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

const ROWS_AT_FIRST = 20;
const STOPS = "button, a";
const categoryName = (name) => (TEXT[`category.${name}`] ? t(`category.${name}`) : name);

addView("matrix", {
  tab: { place: 1, text: "matrix" },
  routes: () => ({ matrix: "matrix" }),
  keys: ["baseline", "sort", "order", "series"],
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
    const lost = !baseline && view.get("baseline");
    // The default would otherwise move with the next run.
    const isPinned = lost || matrix.rowOfRun.has(view.get("baseline"));
    if (matrix.models.length && !isPinned) pin({ baseline: baseline ? runOfRow(baseline) : "" });
    return [
      lost && notice(t("baselineGone", lost), "bad"),
      matrix.models.length + matrix.unscored.length ? matrixCard(matrix, baseline) : emptyCard(),
      curvesSection(matrix, baseline),
      judgesSection(matrix),
    ];
  },
  update: () => board.querySelectorAll(".matrix").forEach(filterRows),
});

// A row's name may change when a namesake arrives, so addresses and routes name it by a run. The newest is pruned last.
const runOfRow = (row) => row.runs.at(-1).uid;
const changesRoute = (row, baseline) => routeOf("rows", runOfRow(row), "against", runOfRow(baseline));

function baselineOf(matrix) {
  const wanted = view.get("baseline") ?? settings.baseline ?? matrix.usualBaseline;
  const row = matrix.rowOfRun.get(wanted) ?? matrix.models.find((each) => each.name === wanted);
  return row?.cells.size ? row : undefined;
}

// A report of many models holds the changes from only one.
const canBeBaseline = (row, { models }) =>
  row.cells.size > 0 && models.slice(0, 2).every((other) => other === row || holds(changesRoute(other, row)));

const matrixControls = (matrix, baseline = baselineOf(matrix)) => [
  h(
    "label.lead",
    {},
    t("baseline"),
    h(
      "select",
      { id: "baseline", "data-key": "baseline", onchange: ({ target }) => go({ baseline: target.value }) },
      h("option", { value: "" }, t("none")),
      matrix.models
        .filter((row) => canBeBaseline(row, matrix))
        .map((row) => h("option", { value: runOfRow(row), selected: row === baseline }, row.name)),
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

// With maps, since a benchmark may have the name of an object's own property.
function prepared(matrix) {
  if (matrix.rowOfRun) return matrix;
  const rows = [...matrix.models, ...matrix.unscored];
  for (const row of rows) {
    row.cells = new Map(Object.entries(row.cells));
    const times = [...row.cells.values()].flatMap(scoresOf).map((score) => Date.parse(score.time) || 0);
    row.newest = times.reduce((most, time) => Math.max(most, time), 0);
  }
  matrix.rowOfRun = new Map(rows.flatMap((row) => row.runs.map(({ uid }) => [uid, row])));
  matrix.compared = new Map();
  return matrix;
}

function matrixCard(matrix, baseline) {
  const rows = sorted([...matrix.models, ...matrix.unscored], matrix).filter((row) => row !== baseline);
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
      baseline && h("tr.base", {}, rowCells(baseline, matrix, baseline, edge)),
    ),
    h("tbody"),
  );
  const frame = h("div.frame", { "data-scroll": true }, table);
  const failure = h("p.notice.bad", { role: "status", hidden: true });
  const { watch, isBusy } = comparer(matrix, baseline, frame, edge, failure);
  const addRows = (some) =>
    table.tBodies[0].append(...some.map((row) => watch(h("tr", {}, rowCells(row, matrix, baseline, edge)), row)));
  // The first view does not wait for rows that are out of sight. A later one must be whole, to keep its place.
  const first = board.querySelector(".matrix") || view.has("filter") ? rows.length : ROWS_AT_FIRST;
  addRows(rows.slice(0, first));
  const addMore = (from) => {
    if (from >= rows.length || !table.isConnected) return;
    // A longer table is slower to lay out for each row that gets its marks.
    if (isBusy() && !frame.scrollTop && !view.has("filter")) return setTimeout(addMore, 100, from);
    addRows(rows.slice(from, from + ROWS_AT_FIRST));
    filterRows(table);
    setTimeout(addMore, 0, from + ROWS_AT_FIRST);
  };
  requestAnimationFrame(() => setTimeout(addMore, 100, first));
  const { style } = document.documentElement;
  style.setProperty("--columns", matrix.benchmarks.length);
  style.setProperty("--letters", Math.max(0, ...rows.concat(baseline ?? []).map((row) => row.name.length)));
  return h(
    "section.card",
    {},
    failure,
    frame,
    h("p.notice", { id: "unmatched" }, t("noMatch")),
    legend(matrix, baseline),
  );
}

// Pairing may take reading samples, so rows are compared as they come into sight, two at a time.
function comparer(matrix, baseline, frame, edge, failure) {
  const [rows, inSight] = [new Map(), new Set()];
  let working = 0;
  async function work() {
    const [element] = inSight;
    if (!element || working >= 2 || !frame.isConnected) return;
    inSight.delete(element);
    observer.unobserve(element);
    const route = changesRoute(rows.get(element), baseline);
    working += 1;
    try {
      matrix.compared.set(route, new Map(Object.entries((await load(route)).cells)));
      redraw(element, rowCells(rows.get(element), matrix, baseline, edge));
      keepTabStop(frame.firstChild);
    } catch (error) {
      put(failure, withCode(t("notCompared", error.message))).hidden = false;
    }
    element.ariaBusy = null;
    working -= 1;
    work();
  }
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) isIntersecting ? inSight.add(target) : inSight.delete(target);
      work();
      work();
    },
    // A report has every row at hand, and may be printed.
    { root: frame, rootMargin: settings.served ? "120px 0px" : "1000000px 0px" },
  );
  const watch = (element, row) => {
    if (baseline && row.cells.size && !matrix.compared.has(changesRoute(row, baseline))) {
      element.ariaBusy = "true";
      rows.set(element, row);
      observer.observe(element);
    }
    return element;
  };
  return { watch, isBusy: () => working > 0 };
}

// Rows are hidden, since drawing them anew would be too slow for each key that is typed.
function filterRows(table) {
  const wanted = (view.get("filter") ?? "").trim().toLowerCase();
  const matches = (row) => row.querySelector(".who").textContent.toLowerCase().includes(wanted);
  for (const row of table.tBodies[0].rows) row.hidden = !matches(row);
  document.getElementById("unmatched").hidden = [...table.rows].slice(2).some(matches);
  keepTabStop(table);
}

function keepTabStop(table) {
  if (table.querySelector("tr:not([hidden]) [tabindex='0']")) return;
  const first = table.querySelector("tr:not([hidden]) .cell") ?? table.querySelector(STOPS);
  if (first) makeTabStop(table, first);
}

// A subset or a score of another version is ranked only among its like, after the full scores.
function sorted(rows, matrix) {
  const column = matrix.benchmarks.find((each) => each.name === view.get("sort"));
  if (!column) return rows;
  const sign = isAscending(column) ? 1 : -1;
  const rank = (row) => {
    const cell = row.cells.get(column.name);
    if (cell?.value == null) return [2];
    const { version, limit, sample, value } = cell;
    const size = limit ?? sample ?? Number.MAX_SAFE_INTEGER;
    return [Number(version !== column.version), version, -size, Number(Boolean(limit)), sign * value];
  };
  const order = (one, other) => one.map((part, at) => (part > other[at]) - (part < other[at])).find(Boolean) ?? 0;
  return rows.toSorted((one, other) => order(rank(one), rank(other)));
}

const isAscending = (column) => (column.metric.direction === "lower") !== (view.get("order") === "worst");

function columnHead(column, edge) {
  const { metric } = column;
  const [title, active] = [translated(column.title), view.get("sort") === column.name];
  const lower = metric.direction === "lower";
  const [next, keys] = !active
    ? ["sortBy", { sort: column.name, order: null }]
    : view.get("order") === "worst"
      ? ["unsort", { sort: null, order: null }]
      : ["sortWorstFirst", { order: "worst" }];
  const about = [
    t(next, title),
    translated(column.summary),
    metric.card?.meaning,
    t(`direction.${metric.direction}`),
  ];
  return h(
    `th.${edge}`,
    { scope: "col", "aria-sort": active && (isAscending(column) ? "ascending" : "descending") },
    h(
      "button",
      {
        tabindex: -1,
        "data-key": `sort/${column.name}`,
        title: about.filter(Boolean).join("\n"),
        onclick: () => go(keys),
      },
      h("span.title", {}, title),
      h("span.hint", {}, translated(metric.label), metric.card?.unit && ` (${metric.card.unit})`, lower && " ↓"),
    ),
  );
}

const changesOf = (change) => (change ? [change, ...(change.others ?? [])] : []);
// A loss on any metric outweighs a gain on another.
const toneOf = (change) =>
  ["worse", "better", "moved"].find((kind) => changesOf(change).some((each) => each.significant === kind));

function rowCells(row, matrix, baseline, edge) {
  const compared = baseline && row !== baseline && matrix.compared.get(changesRoute(row, baseline));
  const tally = { better: 0, worse: 0, moved: 0 };
  const cells = matrix.benchmarks.map((column) => {
    // The compared row may be newer than the matrix.
    const cell = (compared || row.cells).get(column.name);
    if (!cell) return h(`td.blank.${edge(column)}`, {}, "–");
    if (toneOf(cell.change)) tally[toneOf(cell.change)] += 1;
    const waits = baseline && row !== baseline && !compared && baseFor(cell, baseline, column);
    return h(`td.${edge(column)}`, {}, cellButton(row, column, cell, waits));
  });
  const words = [
    h("span.title", {}, row.name),
    row.series && h("span.hint", {}, row.series, row.step != null && ` · ${t("step", count(row.step))}`),
  ];
  const choice = {
    tabindex: -1,
    "data-key": `row/${row.name}`,
    title: t("makeBaseline", row.name),
    onclick: () => go({ baseline: runOfRow(row) }),
  };
  const name = canBeBaseline(row, matrix) ? h("button.who", choice, words) : h("span.who", {}, words);
  const standing =
    row === baseline
      ? h("span.pill.accent", {}, t("baseline"))
      : h(
          "span.tally",
          { title: t("tally", tally.better, tally.worse) },
          ["better", "worse"].map(
            (kind) => tally[kind] > 0 && h(`span.pill.${kind}`, {}, h("span.sign", {}, SIGNS[kind][0]), tally[kind]),
          ),
        );
  return [h("th.name", { scope: "row" }, h("div", {}, name, standing, h("span.states", {}, statePills(row)))), cells];
}

// The states and verdicts of the runs that say how a model stands, each leading to the newest run that has it.
function statePills(row) {
  const tones = { Passed: "better", Failed: "worse", Inconclusive: "unsure", Suspended: "unsure", Running: "accent" };
  const states = row.runs
    .filter((run) => run.current)
    .flatMap((run) => [
      run.phase !== "Succeeded" && [`row.${run.phase}`, [run, tones[run.phase]]],
      run.verdict && [`row.gate.${run.verdict}`, [run, tones[run.verdict]]],
    ]);
  return [...new Map(states.filter(Boolean))].reverse().map(([text, [run, tone]]) => {
    const attributes = { class: `pill ${tone ?? ""}`, title: run.name, tabindex: -1, "data-key": `${text}/${run.uid}` };
    return link({ view: "run", id: run.uid }, attributes, t(text));
  });
}

function cellButton(row, column, cell, waits) {
  const { change } = cell;
  const interval = intervalOf(cell, cell.ratio);
  const others = change?.others ?? [];
  const about = [
    `${row.name}, ${translated(column.title)}: ${scoreText(cell)}${interval ? ` (${interval})` : ""}`,
    cell.marks.map((mark) => markText(cell, mark)).join(" · "),
    waits && t("comparing"),
    change && `${signed(change.value, cell.ratio)} ${t("against", change.run)}: ${changeText(change, cell.ratio)}`,
    ...others.map(
      (each) => `${translated(each.label)} ${signed(each.value, each.ratio)}: ${changeText(each, each.ratio)}`,
    ),
    cell.reason,
  ].filter(Boolean);
  // Variants of one metric tend to move together, which would fill every cell twice.
  const isNews = ({ significant, ratio, value }) =>
    significant !== change.significant ||
    (significant === "worse" && !(ratio && cell.ratio && Math.abs(value) <= Math.abs(change.value)));
  const news = others.filter(isNews);
  const apart = cell.value == null || subsetOf(cell) || cell.version !== column.version;
  const held = scoresOf(cell).some((score) => inReport(column, score));
  // The cell opens on the metric that gave it its colour.
  const decisive = changesOf(change).find((each) => toneOf(change) && each.significant === toneOf(change));
  return h(
    `button.cell.${toneOf(change) ?? ""}.${apart ? "apart" : ""}.${held ? "held" : ""}`,
    {
      tabindex: -1,
      "data-key": `cell/${column.name}/${row.name}`,
      "data-test": change?.test,
      title: about.join("\n"),
      "aria-label": about.join(". "),
      onclick: () => openCell(row, column, cell.uid, decisive?.metric),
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
    change
      ? changeChip(change, cell.ratio)
      : waits
        ? h("span.change", {}, "…")
        : cell.ratio && cell.value != null && h("span.track", {}, bar(cell.value)),
    news.length > 0 &&
      h(
        "span.also",
        {},
        changeChip(news[0], news[0].ratio),
        h("span.metric", {}, translated(news[0].label)),
        news.length > 1 && h("span", {}, `+${news.length - 1}`),
      ),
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
  const across = [...place.parentElement.querySelectorAll(STOPS)];
  const down = rows.map((row) => row.cells[place.cellIndex].querySelector(STOPS));
  const [column, row] = [across.indexOf(event.target), rows.indexOf(place.parentElement)];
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
  ahead.find(Boolean)?.focus();
}
