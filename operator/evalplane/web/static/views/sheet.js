// An opened cell. What the matrix already knows is drawn at once, and the rest when it has been read.
addTexts({
  gone: ["That run is gone", "该运行已不存在"],
  runGone: [
    "The link names a result of {0} that is not here. Its run, {1}, may have been pruned.",
    "链接指向的 {0} 结果不在这里。其运行 {1} 可能已被清理。",
  ],
  baseGone: [
    "The link compares it with a run that is not here. That run, {0}, may have been pruned.",
    "链接中用于对比的运行不在这里。该运行 {0} 可能已被清理。",
  ],
  alsoChanged: ["Other metrics that changed", "其他有变化的指标"],
  showMetric: ["Show the samples on {0}", "按 {0} 查看样本"],
  notReported: ["The run did not report this metric.", "该运行没有报告此指标。"],
  compareWith: ["Compare with", "对比对象"],
  ownRuns: ["This model's other runs", "该模型的其他运行"],
  otherModels: ["Other models", "其他模型"],
  incomparable: ["The baseline has no score of this version and subset.", "基线没有相同版本和子集的分数。"],
  pairs: ["problems: {0}", "{0} 道题"],
  flips: ["See the samples that changed ({0})", "查看有变化的 {0} 道题"],
  detectable: ["detectable: {0}", "可检出差异：{0}"],
  notHeld: [
    "This file has no samples of {0}. To add them, name the run in `evalplane report`.",
    "本文件不含 {0} 的样本。在 `evalplane report` 中指定该运行即可加入。",
  ],
  pairNotHeld: ["This file has no paired comparison with {0}.", "本文件不含与 {0} 的配对比较。"],
});

const sheet = document.getElementById("sheet");
let sheetDrawn = 0;
let openerKey = null;

// It opens over any view. `result` has `benchmark` and `run`, and may have the other keys.
const RESULT_KEYS = ["benchmark", "run", "against", "metric", "tab", "category", "search", "sample"];
const resultKeys = (result = {}) => Object.fromEntries(RESULT_KEYS.map((key) => [key, result[key] ?? null]));
const openResult = (result) => go(resultKeys(result), { step: Boolean(result) !== view.has("benchmark") });
const resultLink = (result, attributes, ...children) => link(resultKeys(result), attributes, children);
const openCell = (row, column, run, metric) =>
  openResult(row && { benchmark: column.name, run: run ?? row.cells.get(column.name).uid, metric });

// A route does not name the column's own metric.
const isOther = (column, metric) => metric && metric !== column.metric.name;
const detailRoute = (column, score, metric) =>
  resultRoute(column, score) + (isOther(column, metric) ? `/${routeOf("metrics", metric)}` : "");
const pairRoute = (column, score, base, metric) =>
  `${resultRoute(column, score)}/${routeOf("against", base.uid, ...(isOther(column, metric) ? [metric] : []))}`;

// Every result of the address's benchmark, each as {row, column, score}.
function resultsOf(matrix) {
  const name = view.get("benchmark");
  const column = matrix.benchmarks.find((each) => each.name === name);
  return [
    ...matrix.models.flatMap((row) => scoresOf(row.cells.get(name)).map((score) => ({ row, column, score }))),
    ...matrix.stopped
      .filter((each) => each.column.name === name)
      .map((each) => ({ ...each, row: matrix.rowOfRun.get(each.score.uid) })),
  ];
}

// An address may name a model in place of a run.
const wantedResult = (matrix) =>
  resultsOf(prepared(matrix)).find(({ row, score }) =>
    view.has("run") ? score.uid === view.get("run") : row.name === view.get("model"),
  );

function paintSheet(title, ...content) {
  redraw(sheet, sheetHead(title), h("div.body", { "data-scroll": true }, content));
  if (sheet.open) return;
  openerKey = document.activeElement.dataset.key;
  sheet.showModal();
}

// A dialog gives the keyboard back to the very element that opened it, and a redraw may have replaced that.
function closeSheet() {
  if (!sheet.open) return;
  sheet.close();
  put(sheet);
  keyed(board, openerKey)?.focus({ preventScroll: true });
}

async function drawSheet(known) {
  const turn = ++sheetDrawn;
  if (!known) return closeSheet();
  // The run may be newer than the page.
  const matrix = wantedResult(known) ? known : await load("matrix").catch(() => known);
  if (turn !== sheetDrawn) return;
  const own = wantedResult(matrix);
  if (!own) {
    const why = t("runGone", view.get("benchmark"), view.get("run") ?? view.get("model"));
    return paintSheet([t("gone")], notice(why, "bad"));
  }
  const { column } = own;
  const baseline = baselineOf(matrix);
  const isLinked = ({ uid }) => uid === own.score.baseline || uid === view.get("against");
  const others = resultsOf(matrix).filter(
    ({ score }) => score !== own.score && (comparable(score, own.score) || isLinked(score)),
  );
  const base = chooseBase(column, own, others, baseline);
  const lost = !base && view.get("against");
  pin({ model: null, run: own.score.uid, against: base?.score.uid ?? (lost || "") });
  const metric = view.get("metric");
  const paint = (comparison, ...rest) => {
    const [shown, side] = onMetric(column, own, metric);
    paintSheet(
      [own.row.name, translated(column.title)],
      lost && notice(t("baseGone", lost), "bad"),
      h("div.hero", {}, scoreBlock(shown, side), changeBlock(shown, side, base, others, baseline, comparison)),
      comparison && own.detail && otherChanges(own, comparison),
      [...new Set([...(own.detail?.result.warnings ?? []), ...(comparison?.warnings ?? [])])].map((text) =>
        notice(text, "warning"),
      ),
      h("div.columns", {}, historyPanel(matrix, baseline, column, own), cardPanel(shown, side)),
      rest,
    );
  };

  if (!holds(resultRoute(column, own.score))) return paint(null, notice(t("notHeld", own.score.run)));
  paint(null, h("p.notice.waiting", { role: "status" }, t("loading")));
  const problems = [];
  const note = (error) => void problems.push(error.message);
  const read = (route) => (route && holds(route) ? load(route).catch(note) : null);
  const routes = [
    detailRoute(column, own.score, metric),
    base && detailRoute(column, base.score, metric),
    base && pairRoute(column, own.score, base.score, metric),
  ];
  const [detail, baseDetail, comparison] = await Promise.all(routes.map(read));
  if (turn !== sheetDrawn) return;
  own.detail = detail;
  if (base) base.detail = baseDetail;
  const [shown, side] = onMetric(column, own, metric);
  paint(
    comparison,
    [...new Set(problems)].map((text) => notice(text, "bad")),
    base && !holds(routes[2]) && notice(t(holds(routes[1]) ? "pairNotHeld" : "notHeld", base.score.run)),
    detail && [
      h("div.columns", {}, slicesPanel(shown, side, base, comparison), distributionPanel(side, base, comparison)),
      samplesPanel(shown, side, base, comparison),
      metricsPanel(column, own, comparison),
    ],
  );
  if (["sample", "tab", "category", "search"].some((key) => view.has(key))) sheet.querySelector("#samples")?.scrollIntoView();
}

// The column and the result, as if this metric headed them.
function onMetric(column, own, name) {
  const index = own.detail?.metrics.findIndex((each) => each.name === name || each.key === name) ?? -1;
  if (index < 0) return [column, own];
  const { value, low, high, ratio } = own.detail.result.metrics[index];
  return [
    { ...column, metric: own.detail.metrics[index] },
    { ...own, score: { ...own.score, value, low, high, ratio, met: own.detail.met[index] } },
  ];
}

const metricButton = (name, ...content) =>
  h(
    "button.link",
    {
      "data-key": `metric/${name}`,
      title: t("showMetric", name),
      onclick: () => go({ metric: name, tab: null, sample: null }),
    },
    content,
  );

function otherChanges({ detail }, comparison) {
  const changed = detail.metrics.flatMap((about, index) => {
    const change = comparison.changes[about.name];
    if (about.name === comparison.focus || !change?.significant) return [];
    const { ratio } = detail.result.metrics[index];
    return metricButton(about.name, translated(about.label), " ", changeChip(change, ratio));
  });
  return changed.length > 0 && h("div.panel.flags", { id: "others" }, h("span.hint", {}, t("alsoChanged")), changed);
}

// The reader's choice, else the baseline's score, else the run's own baseline, else the model's run before it.
// In a report, one whose samples are there comes first.
function chooseBase(column, own, others, baseline) {
  if (view.has("against")) return others.find(({ score }) => score.uid === view.get("against"));
  const likely = [
    ...others.filter(({ row, score }) => row === baseline && row !== own.row && comparable(score, own.score)),
    ...others.filter(({ score }) => score.uid === own.score.baseline),
    ...others.filter(({ row, score }) => row === own.row && Date.parse(score.time) < Date.parse(own.score.time)),
  ];
  return likely.find(({ score }) => inReport(column, own.score) && inReport(column, score)) ?? likely[0];
}

const sheetHead = (titles) =>
  h(
    "header",
    {},
    h(
      "h2",
      { id: "sheet-title" },
      titles.map((title, index) => [index > 0 && h("span.hint", {}, " / "), h("span", {}, title)]),
    ),
    h(
      "button.control",
      { "data-key": "close", "aria-label": t("close"), title: t("close"), onclick: () => openCell() },
      "✕",
    ),
  );

function scoreBlock(column, { score }) {
  const interval = intervalOf(score, score.ratio);
  const facts = [interval && `${t("interval")} ${interval}`, score.samples && `n = ${count(score.samples)}`];
  const run = link({ view: "run", id: score.uid }, { "data-key": "its-run" }, score.run);
  return h(
    "div",
    { id: "score" },
    h(
      "div.lead",
      {},
      translated(column.metric.label),
      score.marks.map((mark) => h("span.pill", {}, markText(score, mark))),
    ),
    h(
      "div.big",
      {},
      scoreText(score),
      column.metric.card?.unit && !score.ratio && score.value != null && h("small", {}, column.metric.card.unit),
    ),
    h(
      "p.hint",
      {},
      (score.value == null ? [score.reason ?? t("notReported")] : facts).filter(Boolean).map((fact) => `${fact} · `),
      run,
    ),
  );
}

function changeBlock(column, own, base, others, baseline, comparison) {
  const option = (side) =>
    h(
      "option",
      { value: side.score.uid, selected: side === base },
      side.row.name === side.score.run ? side.row.name : `${side.row.name} · ${side.score.run}`,
    );
  const group = (name, sides) => sides.length > 0 && h("optgroup", { label: t(name) }, sides.map(option));
  const choice = h(
    "select",
    { "data-key": "against", onchange: ({ target }) => go({ against: target.value, tab: null, sample: null }) },
    h("option", { value: "" }, t("none")),
    group(
      "ownRuns",
      others.filter(({ row }) => row === own.row),
    ),
    group(
      "otherModels",
      others.filter(({ row }) => row !== own.row),
    ),
  );
  const lead = h("label.lead", {}, t("compareWith"), choice);
  if (!base) {
    const lacking = baseline && own.score.value != null && !baseFor(own.score, baseline, column);
    return h("div", { id: "change" }, lead, lacking && h("p.hint", {}, t("incomparable")));
  }
  const change = comparison?.changes[comparison.focus];
  if (!change) return h("div", { id: "change" }, lead);
  const { ratio } = own.score;
  const flips = comparison.improved.length + comparison.regressed.length;
  const facts = [
    t(`test.${change.test}`),
    change.low != null && `${t("interval")} ${intervalOf(change, ratio, signed)}`,
    pText(change.pValue),
    change.pairs && t("pairs", count(change.pairs)),
    !change.significant && change.detectable && t("detectable", bare(change.detectable, ratio)),
  ];
  return h(
    "div",
    { id: "change" },
    lead,
    h(
      "div.outcome",
      {},
      h("span.big", {}, changeChip(change, ratio)),
      h("span.title", {}, verdictText(change)),
      flips > 0 && own.detail && h("button.link", { onclick: toSamples }, t("flips", count(flips))),
    ),
    h("div.hint", {}, facts.filter(Boolean).join(" · ")),
  );
}

function toSamples() {
  sheet.querySelector("#samples").scrollIntoView();
  sheet.querySelector(".problems [aria-current]")?.focus({ preventScroll: true });
}

sheet.addEventListener("cancel", (event) => (event.preventDefault(), openCell()));
sheet.addEventListener("mousedown", ({ target }) => target === sheet && openCell());
