// An opened cell. What the matrix already knows is drawn at once, and the rest when it has been read.
addTexts({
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

// It opens over any view. `result` has `benchmark` and `run`, and may have the other keys.
const RESULT_KEYS = ["benchmark", "run", "against", "metric", "tab", "category", "search", "sample"];
const resultKeys = (result = {}) => Object.fromEntries(RESULT_KEYS.map((key) => [key, result[key] ?? null]));
const openResult = (result) => go(resultKeys(result), { step: Boolean(result) !== view.has("benchmark") });
const resultLink = (result, attributes, ...children) => link(resultKeys(result), attributes, children);
const openCell = (row, column, run) =>
  openResult(row && { benchmark: column.name, run: run ?? row.cells.get(column.name).uid });

async function drawSheet(matrix) {
  const turn = ++sheetDrawn;
  if (!matrix) return (sheet.close(), put(sheet));
  const baseline = baselineOf(prepared(matrix));
  const column = matrix.benchmarks.find((each) => each.name === view.get("benchmark"));
  const own = matrix.models
    .flatMap((row) => scoresOf(row.cells.get(column?.name)).map((score) => ({ row, score })))
    .find(({ score }) => score.uid === view.get("run"));
  if (!own) return (sheet.close(), put(sheet));
  const others = matrix.models
    .flatMap((each) => scoresOf(each.cells.get(column.name)).map((score) => ({ row: each, score })))
    .filter(({ score }) => score !== own.score && comparable(score, own.score));
  const base = chooseBase(column, own, others, baseline);
  pin({ against: base?.score.uid ?? "" });
  const paint = (comparison, ...rest) => {
    redraw(
      sheet,
      sheetHead(column, own),
      h(
        "div.body",
        { "data-scroll": true },
        h("div.hero", {}, scoreBlock(column, own), changeBlock(column, own, base, others, baseline, comparison)),
        [...(own.detail?.result.warnings ?? []), ...(comparison?.warnings ?? [])].map((text) =>
          notice(text, "warning"),
        ),
        h("div.columns", {}, historyPanel(matrix, baseline, column, own), cardPanel(column, own)),
        rest,
      ),
    );
    if (!sheet.open) sheet.showModal();
  };

  const route = resultRoute(column, own.score);
  if (!holds(route)) return paint(null, notice(t("notHeld", own.score.run)));
  paint(null, h("p.notice.waiting", { role: "status" }, t("loading")));
  const problems = [];
  const read = (its) => load(its).catch((error) => void problems.push(error.message));
  const [baseRoute, pairRoute] = base ? [resultRoute(column, base.score), `${route}/against/${base.score.uid}`] : [];
  const [detail, baseDetail, comparison] = await Promise.all(
    [route, baseRoute, pairRoute].map((its) => (its && holds(its) ? read(its) : null)),
  );
  if (turn !== sheetDrawn) return;
  own.detail = detail;
  if (base) base.detail = baseDetail;
  paint(
    comparison,
    [...new Set(problems)].map((text) => notice(text, "bad")),
    base && !holds(pairRoute) && notice(t(holds(baseRoute) ? "pairNotHeld" : "notHeld", base.score.run)),
    detail && [
      h("div.columns", {}, slicesPanel(column, own, base, comparison), distributionPanel(own, base)),
      samplesPanel(column, own, base, comparison),
      metricsPanel(own, comparison),
    ],
  );
  if (view.has("sample")) sheet.querySelector("#samples")?.scrollIntoView();
}

// The reader's choice, else the baseline's score, else the run's own baseline, else the model's run before it.
// In a report, one whose samples are there comes first.
function chooseBase(column, own, others, baseline) {
  if (view.has("against")) return others.find(({ score }) => score.uid === view.get("against"));
  const likely = [
    ...others.filter(({ row }) => row === baseline && row !== own.row),
    ...others.filter(({ score }) => score.uid === own.score.deltaFrom),
    ...others.filter(({ row, score }) => row === own.row && Date.parse(score.time) < Date.parse(own.score.time)),
  ];
  return likely.find(({ score }) => inReport(column, own.score) && inReport(column, score)) ?? likely[0];
}

const sheetHead = (column, { row }) =>
  h(
    "header",
    {},
    h(
      "h2",
      { id: "sheet-title" },
      h("span", {}, row.name),
      h("span.hint", {}, " / "),
      h("span", {}, translated(column.title)),
    ),
    h(
      "button.control",
      { "data-key": "close", "aria-label": t("close"), title: t("close"), onclick: () => openCell() },
      "✕",
    ),
  );

function scoreBlock(column, { score }) {
  const interval = intervalOf(score, score.ratio);
  const facts = [interval && `${t("interval")} ${interval}`, score.samples && `n = ${count(score.samples)}`, score.run];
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
    h("div.hint", {}, score.value == null ? (score.reason ?? t("notReported")) : facts.filter(Boolean).join(" · ")),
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
  const { direction } = column.metric;
  const { ratio } = own.score;
  const exact = comparison?.metrics.find((each) => each.name === comparison.focus)?.delta;
  const flips = exact ? comparison.improved.length + comparison.regressed.length : 0;
  const change = exact ? changeOf(exact, direction) : storedChange(base.score, own.score, direction);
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
