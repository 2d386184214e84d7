// The panels of an opened cell. A side is {row, score, detail}: a model, one of its results, and that result in full.
addTexts({
  history: ["History", "历史"],
  card: ["Metric card", "指标卡"],
  direction: ["Direction", "方向"],
  unit: ["Unit", "单位"],
  range: ["Range", "取值范围"],
  met: ["met", "已达到"],
  owner: ["Owner", "负责人"],
  severity: ["Alert severity", "告警级别"],
  lifecycle: ["Lifecycle", "生命周期"],
  successor: ["Successor", "后继指标"],
  "value.critical": ["critical", "严重"],
  "value.warning": ["warning", "警告"],
  "value.info": ["info", "提示"],
  "value.experimental": ["experimental", "试验中"],
  "value.active": ["active", "使用中"],
  "value.deprecated": ["deprecated", "已弃用"],
  slices: ["Slices", "分类切片"],
  slicesHint: [
    "Worst change first. Significance is corrected for their number",
    "变化最差的在前，显著性已按切片数量校正",
  ],
  noSlices: ["The samples have no categories.", "样本没有分类。"],
  distribution: ["Distribution", "分布"],
  distributionHint: ["Problems by score", "各分数段的题目数"],
  noScores: ["No sample has a score on this metric.", "没有样本带有此指标的分数。"],
  metrics: ["All metrics", "全部指标"],
});

function historyPanel(matrix, baseline, column, { row, score }) {
  const scores = [...new Set([...scoresOf(row.cells.get(column.name)).reverse(), score])].sort((one, other) => Date.parse(one.time) - Date.parse(other.time));
  const runs = scores
    .filter((each) => each.value != null)
    .map((each, x) => ({
      x,
      score: each,
      label: each.run,
      tick: moment(each.time, { month: "short", day: "numeric" }),
      open: () => openCell(row, column, each.uid),
      current: each === score,
    }));
  const guides = guidesOf(column, baseline);
  const charts = [
    [t("history"), runs],
    [`${t("series")} ${row.series}`, checkpoints(matrix, row.series, column, row)],
  ]
    .filter(([, points]) => points.length > 1)
    .map(([title, points]) => [
      h("div.caption", {}, h("span.hint", {}, points !== runs && title), guideKeys(guides)),
      lineChart(points, guides, title, 660, 170),
    ]);
  const rows = scores
    .toReversed()
    .map((each) => [
      [
        h(
          "button.link",
          {
            "data-key": `run/${each.uid}`,
            "aria-current": each === score && "true",
            onclick: () => openCell(row, column, each.uid),
          },
          each.run,
        ),
        inReport(column, each) && h("span.dot", { title: t("held") }),
      ],
      moment(each.time),
      h("code", {}, each.version),
      [scoreText(each), marksOf(each)],
    ]);
  return panel(
    "history",
    t("history"),
    translated(column.metric.label),
    charts,
    listing([t("run"), t("time"), t("version"), t("score")], rows),
  );
}

function cardFacts({ card = {}, direction }, { ratio, met }) {
  const goal = (name, short) =>
    card[name] != null && [
      amount(card[name], ratio),
      met && h(`span.pill.${met[name] ? "better" : short}`, {}, t(met[name] ? "met" : "missed")),
    ];
  return Object.entries({
    direction: t(`direction.${direction}`),
    unit: card.unit,
    range: card.range && intervalOf({ low: card.range.min, high: card.range.max }, ratio),
    minimum: goal("minimum", "worse"),
    target: goal("target", ""),
    owner: card.owner,
    severity: card.severity && t(`value.${card.severity}`),
    lifecycle: card.lifecycle && t(`value.${card.lifecycle}`),
    successor: card.successor,
  }).filter(([, fact]) => fact);
}

const metricCard = (metric, score) => [
  [metric.card?.meaning, translated(metric.description)].filter(Boolean).map((text) => h("p.prose", {}, text)),
  h(
    "dl.facts",
    {},
    cardFacts(metric, score).map(([name, fact]) => [h("dt", {}, t(name)), h("dd", {}, fact)]),
  ),
];

const cardPanel = (column, { score }) =>
  panel(
    "card",
    t("card"),
    translated(column.metric.label),
    metricCard(column.metric, score),
    translated(column.summary) && h("p.prose.hint", {}, translated(column.summary)),
  );

const sideKeys = (own, base) =>
  base?.detail &&
  h(
    "div.caption",
    {},
    h("span.keys", {}, h("span.key.own", {}, own.score.run), h("span.key.other", {}, base.score.run)),
  );

const barRow = (label, shares, ...rest) =>
  h(
    "div.row",
    {},
    typeof label === "string" ? h("span.label", { title: label }, label) : label,
    h(
      "span.pair",
      {},
      shares.map((share, index) => share != null && bar(share, index ? "other" : "own")),
    ),
    rest,
  );

function slicesPanel(column, own, base, comparison) {
  const valuesOf = (side) => {
    const key = side?.detail?.result.metrics.find(
      (m) => m.key === column.metric.key || m.name === column.metric.name,
    )?.key;
    return new Map((key ? side.detail.slices : []).map((slice) => [slice.category, slice.scores[key]]));
  };
  const [values, before] = [valuesOf(own), valuesOf(base)];
  const deltas = new Map(Object.entries(comparison?.sliceChanges ?? {}));
  const worst = column.metric.direction === "lower" ? -1 : 1;
  const order = ({ category }) => worst * (deltas.size ? (deltas.get(category)?.value ?? 0) : values.get(category));
  const slices = own.detail.slices
    .filter(({ category }) => values.get(category) != null)
    .sort((a, b) => order(a) - order(b));
  if (!slices.length) return panel("slices", t("slices"), null, notice(t("noSlices")));
  const { ratio } = own.score;
  const every = [...values.values(), ...before.values()].filter((value) => value != null);
  const [low, high] = [Math.min(0, ...every), ratio ? 1 : Math.max(0, ...every)];
  const rows = slices.map(({ category, samples }) =>
    barRow(
      h("button.label.link", { title: category, onclick: () => showSlice(category) }, category),
      [values, before].map((its) => (its.get(category) == null ? null : (its.get(category) - low) / (high - low || 1))),
      h("span.hint", {}, `n = ${count(samples)}`),
      h("span.number", {}, amount(values.get(category), ratio)),
      deltas.has(category) ? changeChip(deltas.get(category), ratio) : h("span"),
    ),
  );
  return panel(
    "slices",
    t("slices"),
    deltas.size > 0 && t("slicesHint"),
    sideKeys(own, base),
    h("div.bars.scroll", { tabindex: 0 }, rows),
  );
}

function distributionPanel(own, base, comparison) {
  const bins = (comparison ?? own.detail).histogram;
  if (!bins.length) return panel("distribution", t("distribution"), null, notice(t("noScores")));
  const most = Math.max(...bins.flatMap(({ counts }) => counts));
  const rows = bins.map(({ low, high, counts }) =>
    barRow(
      low == null ? t("error") : high == null ? figure(low) : t("span", figure(low), figure(high)),
      counts.map((each) => each / most),
      h("span.number", {}, count(counts[0])),
      h("span.hint", {}, counts.length > 1 && count(counts[1])),
      h("span"),
    ),
  );
  return panel(
    "distribution",
    t("distribution"),
    t("distributionHint"),
    bins[0].counts.length > 1 && sideKeys(own, base),
    h("div.bars", {}, rows),
  );
}

function metricsPanel(column, { score, detail }, comparison) {
  const rows = detail.result.metrics.map((metric, index) => {
    const about = detail.metrics[index];
    const change = comparison?.changes[metric.name];
    const label = translated(about.label) + (metric.aggregate ? ` (${metric.aggregate})` : "");
    const spread =
      metric.distribution && ["p10", "p50", "p90"].map((p) => `${p} ${figure(metric.distribution[p])}`).join(" · ");
    return [
      [
        holds(detailRoute(column, score, metric.name)) && detail.metrics.length > 1
          ? metricButton(metric.name, label)
          : label,
        about.card &&
          h("details", {}, h("summary.hint", {}, t("card")), metricCard(about, { ...metric, met: detail.met[index] })),
      ],
      [amount(metric.value, metric.ratio), spread && h("div.hint", {}, spread)],
      intervalOf(metric, metric.ratio),
      ...(comparison
        ? [change && [changeChip(change, metric.ratio), h("span.hint", {}, " ", pText(change.pValue))]]
        : []),
    ];
  });
  const skipped = (detail.result.skipped ?? []).map((each) => [each.name, t("mark.skipped"), each.reason]);
  const headings = [t("metric"), t("score"), t("interval"), ...(comparison ? [t("change")] : [])];
  return panel("metrics", t("metrics"), detail.result.harness, listing(headings, [...rows, ...skipped]));
}
