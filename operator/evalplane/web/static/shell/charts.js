// Scores over steps or runs, and bars.
function niceStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function niceTicks(low, high) {
  const step = niceStep((high - low) / 6);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function scale(values, from, to, padding) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const room = (most - least) * padding || (most === least ? Math.abs(most) * 0.05 || 0.05 : 0);
  const [low, high] = [least - room, most + room];
  return Object.assign((value) => from + ((value - low) / (high - low)) * (to - from), { low, high });
}

// Only scores of one version and subset are joined. Each point is {x, score, label, tick, open, current}.
function lineChart(points, guides, title, width, height) {
  const [left, right, top, bottom] = [40, width - 16, 8, height - 22];
  const ratio = points.every(({ score }) => score.ratio);
  const ends = points.flatMap(({ score }) => [score.value, score.low ?? score.value, score.high ?? score.value]);
  const x = scale(
    points.map((point) => point.x),
    left + 8,
    right - 4,
    0,
  );
  const y = scale([...ends, ...guides.map((guide) => guide.value)], bottom, top, 0.1);
  const path = (its, field) =>
    its.map((point) => `${x(point.x)},${y(point.score[field] ?? point.score.value)}`).join(" ");
  const lineOf = (score) => `${score.version}/${subsetOf(score) ?? "full"}`;
  const lines = Map.groupBy(points, ({ score }) => lineOf(score));
  const tone = (score) =>
    `${score.marks.includes("other-version") ? "aside" : "main"} ${subsetOf(score) ? "limited" : ""}`;
  let lastTick = -Infinity;
  const ticks = points.filter((point) => x(point.x) - lastTick > 52 && (lastTick = x(point.x)));
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": title },
    niceTicks(y.low, y.high)
      .filter((value) => !ratio || (value >= 0 && value <= 1))
      .map((value) => [
        svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 6, y: y(value) + 3.5, "text-anchor": "end" }, amount(value, ratio).replace(".0%", "%")),
      ]),
    ticks.map((point) => svg("text", { x: x(point.x), y: height - 5, "text-anchor": "middle" }, point.tick)),
    [...lines.values()].map((its) =>
      svg(
        "g",
        { class: tone(its[0].score) },
        svg("polygon", { class: "band", points: `${path(its, "high")} ${path(its.toReversed(), "low")}` }),
        svg("polyline", { class: "line", points: path(its, "value") }),
      ),
    ),
    guides.map(({ value, kind, label }) =>
      svg("line", { class: `guide ${kind}`, x1: left, x2: right, y1: y(value), y2: y(value) }, svg("title", {}, label)),
    ),
    points.map(({ score, ...point }) =>
      svg(
        "g",
        { class: `point ${tone(score)} ${point.current ? "current" : ""}`, onclick: point.open },
        svg(
          "title",
          {},
          [point.label, scoreText(score), ...score.marks.map((mark) => markText(score, mark))].join(" · "),
        ),
        score.low != null &&
          lines.get(lineOf(score)).length === 1 &&
          svg("line", { x1: x(point.x), x2: x(point.x), y1: y(score.low), y2: y(score.high) }),
        svg("circle", { cx: x(point.x), cy: y(score.value), r: point.current ? 5 : 3.25 }),
      ),
    ),
  );
}

// The card's goals, and the baseline's score if it is a full one of the current version.
function guidesOf(column, baseline) {
  const base = baseFor({ value: 0, version: column.version }, baseline, column);
  const { minimum, target } = column.metric.card ?? {};
  return Object.entries({ baseline: base?.value, minimum, target })
    .filter(([, value]) => value != null)
    .map(([kind, value]) => ({ kind, value, label: t(kind) }));
}

const guideKeys = (guides) =>
  h(
    "span.keys",
    {},
    [...new Set(guides.map(({ kind }) => kind))].map((kind) => h(`span.key.${kind}`, {}, t(kind))),
  );

const percent = (share) => `${100 * Math.min(1, Math.max(0, share))}%`;
const bar = (share, kind = "own") => h(`span.bar.${kind}`, { style: { width: percent(share) } });
