// Below the matrix: checkpoints as curves, and judges' calibrations.
addTexts({
  curves: ["Training curves", "训练曲线"],
  curvesHint: ["By step, with 95% intervals", "按训练步数，含 95% 置信区间"],
  judges: ["Judges", "裁判"],
  judgesHint: [
    "Calibrations against labels. They measure the judge, not a model.",
    "对照标注的校准结果，衡量的是裁判而非模型。",
  ],
});

const shortStep = (step) => step.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

function checkpoints(matrix, series, column, current) {
  return matrix.models
    .filter((row) => series && row.series === series && row.step != null && row.cells.get(column.name)?.value != null)
    .map((row) => ({
      x: row.step,
      score: row.cells.get(column.name),
      label: `${row.name} · ${t("step", count(row.step))}`,
      tick: shortStep(row.step),
      open: () => openCell(row, column),
      current: row === current,
    }));
}

function curvesSection(matrix, baseline) {
  const curvesOf = (series) =>
    matrix.benchmarks
      .map((column) => [column, checkpoints(matrix, series, column)])
      .filter(([, points]) => points.length > 1);
  const every = [
    ...new Set(matrix.models.toSorted((one, other) => other.newest - one.newest).map((row) => row.series)),
  ].filter((each) => curvesOf(each).length);
  if (!every.length) return null;
  const series = every.includes(view.get("series")) ? view.get("series") : every[0];
  const curves = curvesOf(series);
  const choice = h(
    "select",
    { "aria-label": t("series"), "data-key": "series", onchange: ({ target }) => go({ series: target.value }) },
    every.map((each) => h("option", { value: each, selected: each === series }, each)),
  );
  return h(
    "section",
    { id: "curves" },
    heading(
      "h2",
      t("curves"),
      t("curvesHint"),
      guideKeys(curves.flatMap(([column]) => guidesOf(column, baseline))),
      choice,
    ),
    h(
      "div.multiples",
      {},
      curves.map(([column, points]) =>
        h(
          "figure.card",
          {},
          h(
            "figcaption",
            {},
            h("span.title", {}, translated(column.title)),
            h("span.value", {}, scoreText(points.at(-1).score), marksOf(points.at(-1).score)),
          ),
          lineChart(points, guidesOf(column, baseline), translated(column.title), 300, 140),
        ),
      ),
    ),
  );
}

function judgesSection({ judges }) {
  if (!judges.length) return null;
  const names = [...new Set(judges.flatMap((each) => Object.keys(each.metrics)))];
  const rows = judges.map((each) => [
    each.judge,
    each.benchmark,
    ...names.map((name) => (Object.hasOwn(each.metrics, name) ? each.metrics[name].toFixed(2) : "–")),
    count(each.samples) + (subsetOf(each) ? ` (${subsetOf(each)})` : ""),
    moment(each.time),
  ]);
  return h(
    "section",
    { id: "judges" },
    heading("h2", t("judges"), t("judgesHint")),
    h("div.card", {}, listing([t("judge"), t("benchmark"), ...names, t("samples"), t("time")], rows)),
  );
}
