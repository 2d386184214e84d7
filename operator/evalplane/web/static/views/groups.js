// A suite, a sweep or a grid: curves and the pick, runs side by side, and quality against cost.
addTexts({
  "sweep.best": ["The best is {0}, with {1} on {2}.", "最佳为 {0}，{2} 得分 {1}。"],
  "sweep.bestSoFar": ["The best so far is {0}, with {1} on {2}.", "目前最佳为 {0}，{2} 得分 {1}。"],
  "sweep.ties": ["Tied with it, as not significantly worse: {0}.", "与其并列（未显著更差）：{0}。"],
  "sweep.notYet": ["There is no pick yet.", "尚未选出最佳检查点。"],
  "sweep.nonePasses": ["No checkpoint passes the gate.", "没有检查点通过门禁。"],
  "sweep.noScore": ["No checkpoint has a score to be picked by.", "没有检查点具备可供挑选的分数。"],
  "sweep.itsRun": ["See its run", "查看其运行"],
  "sweep.checkpoints": ["Checkpoints", "检查点"],
  "sweep.checkpoint": ["Checkpoint", "检查点"],
  "sweep.step": ["Step", "步数"],
  "sweep.role.best": ["Best", "最佳"],
  "sweep.role.tie": ["Tie", "并列"],
  "sweep.partial": ["On some problems only", "仅部分题目"],
  "checkpoint.Writing": ["Writing", "写入中"],
  "checkpoint.Damaged": ["Damaged", "已损坏"],
  "checkpoint.Waiting": ["Waiting", "等待中"],
  "checkpoint.Skipped": ["Skipped", "已跳过"],
  "race.title": ["Who was dropped when", "淘汰过程"],
  "race.took": ["The race took {0} of {1} answers on {2}.", "竞速在 {2} 上只用了 {1} 个回答中的 {0} 个。"],
  "race.claim": [
    "With 95% confidence, no dropped checkpoint leads the winner by more than {0}.",
    "有 95% 的把握：被淘汰的检查点领先胜者均不超过 {0}。",
  ],
  "race.Dropped": ["Dropped after {0} problems, for {1}", "{0} 道题后被 {1} 淘汰"],
  "race.Racing": ["Racing, at {0} problems", "竞速中，已答 {0} 道题"],
  "race.Finishing": ["Finishing, at {0} problems", "收尾中，已答 {0} 道题"],
  "race.Won": ["Won, with {0} problems", "获胜，共 {0} 道题"],
  "race.Blocked": ["Turned down by its gate", "被门禁拒绝"],
  "race.Failed": ["Failed after {0} problems", "{0} 道题后运行失败"],
  "grid.paired": [
    "Each score has its 95% interval. Changes are paired with the first row. ▲ is better and ▼ worse, and any other change may be chance.",
    "每个分数附 95% 置信区间。变化是与第一行的配对比较。▲ 为变好，▼ 为变差，其余变化可能出于偶然。",
  ],
  "grid.holm": ["p allows for all {0} comparisons (Holm).", "p 值已针对全部 {0} 次比较作了校正（Holm）。"],
  "grid.answers": ["One question, side by side", "同一道题，并排对比"],
  "grid.question": ["Question", "题目"],
  "grid.reference": ["Reference", "参考答案"],
  "grid.previous": ["Previous", "上一题"],
  "grid.next": ["Next", "下一题"],
  "grid.differing": [
    "The scores differ on {0} of {1} questions, and those come first.",
    "{1} 道题中有 {0} 道得分不同，排在最前。",
  ],
  "grid.listed": [
    "The first {0} are here. Each run's own samples have the rest.",
    "这里列出前 {0} 道，其余见各运行的样本。",
  ],
  "grid.lost": ["The question {0} is not among these.", "题目 {0} 不在其中。"],
  "grid.noAnswers": ["There are no answers here.", "这里没有回答。"],
  "grid.prompt": ["Its whole prompt", "完整提示词"],
  "grid.whole": ["The whole sample", "完整样本"],
  "grid.truncated": ["truncated", "被截断"],
  "frontier.title": ["Quality against cost and latency", "质量与开销、延迟"],
  "frontier.hint": [
    "The line joins those that no other beats on both. It goes by the scores alone, so mind their intervals.",
    "连线上的点没有被任何其他点在两方面同时超过。它只依据分数，请留意置信区间。",
  ],
  "frontier.on": ["On the frontier", "位于前沿"],
});

const shownGroup = () => {
  const [namespace, name] = (view.get("id") ?? "").split("/");
  return { kind: view.get("view"), namespace: namespace || "-", name: name || "-" };
};

for (const kind of ["suite", "sweep", "grid"]) {
  addView(kind, {
    under: "runs",
    seconds: 5,
    keys: ["rows"],
    routes: () => ({ page: groupRoute(shownGroup()), titles: "titles" }),
    title: ({ page }) => page.group.name,
    facts: ({ page: { group } }) => [t(`kind.${kind}`), group.namespace, group.schedule, ...groupFacts(group)],
    draw: ({ page }) => [
      page.sweep ? sweepSections(page) : page.group.message && notice(page.group.message, "warning"),
      page.grid && gridSections(page),
      page.tradeOffs.length > 0 && tradeOffSection(page),
      !page.sweep && runTable(page.runs),
    ],
    update: ({ page }) => page.grid && showQuestion(page),
  });
}

// Axes with room for these values. It gives x and y, and `around` to draw what is plotted with them.
function plotFrame(places, scores, levels, tickText, isAlone) {
  const [width, height, left, bottom] = [isAlone && innerWidth > 700 ? 900 : 440, 230, 46, 206];
  const ends = scores.flatMap(({ value, low, high }) => [value, low ?? value, high ?? value]);
  const [x, y] = [scale(places, left, width - 12, 0.07), scale([...ends, ...levels], bottom, 6, 0.08)];
  const ratio = scores.every((score) => score.ratio);
  const across = (value, kind) => svg("line", { class: kind, x1: left, x2: width - 12, y1: y(value), y2: y(value) });
  const axes = [
    niceTicks(y.low, y.high)
      .filter((value) => !ratio || (value >= 0 && value <= 1))
      .map((value) => [
        across(value, "grid"),
        svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, amount(value, ratio).replace(".0%", "%")),
      ]),
    niceTicks(x.low, x.high)
      .filter((value) => value >= 0)
      .map((value) => svg("text", { x: x(value), y: height - 6, "text-anchor": "middle" }, tickText(value))),
    levels.map((value) => across(value, "guide baseline")),
  ];
  const around = (title, ...plotted) =>
    svg(
      "svg",
      { class: "chart plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
      axes,
      plotted,
    );
  const line = (points) =>
    svg("polyline", { class: "line", points: points.map(([place, value]) => `${x(place)},${y(value)}`).join(" ") });
  const point = (place, score, kind, title, text) =>
    svg(
      "g",
      { class: `spot ${kind}` },
      svg("title", {}, `${title} · ${amount(score.value, score.ratio)}`),
      score.low != null && svg("line", { x1: x(place), x2: x(place), y1: y(score.low), y2: y(score.high) }),
      svg("circle", { cx: x(place), cy: y(score.value), r: text ? 8.5 : kind === "best" ? 6.5 : 4 }),
      text && svg("text", { x: x(place), y: y(score.value) + 3.5, "text-anchor": "middle" }, text),
    );
  return { around, line, point };
}

const plotCard = (title, hint, plot, legend) =>
  h("figure.card", {}, h("figcaption", {}, h("span.title", {}, title), h("span.hint", {}, hint)), plot, legend);

function sweepSections({ group, sweep, latest }) {
  const runs = new Map(latest.map((run) => [run.uid, run]));
  const curves = sweep.curves.map((curve) => ({ ...curve, scores: new Map(Object.entries(curve.scores)) }));
  return [
    sweepPick(group, sweep, curves[0]),
    curves.length > 0 &&
      runSection(
        "sweep-curves",
        t("curves"),
        h(
          "div.plots",
          {},
          curves.map((curve) => sweepCurve(sweep, curve)),
        ),
      ),
    sweep.race && raceSection(sweep),
    runSection("checkpoints", t("sweep.checkpoints"), checkpointTable(sweep, curves, runs)),
  ];
}

function sweepPick(group, { best, unfinished, checkpoints: all }, ranking) {
  const none = unfinished || !all.length ? "notYet" : group.verdict ? "nonePasses" : "noScore";
  const uid = all.find(({ role }) => role === "best")?.uid;
  const value = best && amount(best.value, ranking?.scores.get(best.model)?.ratio);
  return h(
    `section.card.verdict.${VERDICT_TONES[group.verdict] ?? "accent"}`,
    { id: "verdict" },
    h("div.badges", {}, phasePill(group), gatePill(group.verdict)),
    h(
      "h2",
      {},
      best
        ? t(unfinished ? "sweep.bestSoFar" : "sweep.best", best.model, value, `${titleOf(best.benchmark)} ${best.metric}`)
        : t(`sweep.${none}`),
    ),
    best?.ties.length > 0 && h("p", {}, t("sweep.ties", best.ties.join(", "))),
    group.message && storedText(group.message),
    uid && link({ view: "run", id: uid }, { class: "onward", "data-key": "pick" }, t("sweep.itsRun")),
  );
}

// A partial score is of other problems, so no line joins it. Without steps, checkpoints go by their order.
function sweepCurve(sweep, { benchmark, baseline, scores, partial }) {
  const stepped = sweep.checkpoints.every(({ step }) => step != null);
  const points = sweep.checkpoints
    .map((each, index) => ({ ...each, place: stepped ? each.step : index + 1, score: scores.get(each.name) }))
    .filter(({ score }) => score)
    .map((each) => ({ ...each, kind: partial.includes(each.name) ? "partial" : each.role }));
  const { around, line, point } = plotFrame(
    points.map(({ place }) => place),
    points.map(({ score }) => score),
    baseline == null ? [] : [baseline],
    (place) => (Number.isInteger(place) ? shortStep(place) : ""),
    sweep.curves.length === 1,
  );
  const lines = Map.groupBy(
    points.filter(({ kind }) => kind !== "partial"),
    ({ series }) => series,
  );
  const title = `${titleOf(benchmark)} · ${points[0].score.label}`;
  const kinds = ["best", "tie", "partial"].filter((kind) => points.some((each) => each.kind === kind));
  return plotCard(
    title,
    t(stepped ? "curvesHint" : "interval"),
    around(
      title,
      [...lines.values()].map((its) => line(its.map(({ place, score }) => [place, score.value]))),
      points.map(({ place, score, kind, name }) => point(place, score, kind, name)),
    ),
    h(
      "p.keys",
      {},
      baseline != null && h("span.key.baseline", {}, `${t("baseline")} ${amount(baseline, points[0].score.ratio)}`),
      kinds.map((kind) =>
        h("span", {}, h(`i.spot.${kind}`), t(kind === "partial" ? "sweep.partial" : `sweep.role.${kind}`)),
      ),
    ),
  );
}

function raceSection({ race, answersTaken, answersPossible, tolerance }) {
  const lanes = race.entries.map(({ model, state, problems, droppedAfter = problems, droppedFor }) => [
    h("span.title", {}, model),
    h(
      `div.meter.${state === "Won" ? "better" : ["Racing", "Finishing"].includes(state) ? "accent" : ""}`,
      {},
      bar(droppedAfter / race.problems),
    ),
    h("span.hint", {}, t(`race.${state}`, count(droppedAfter), droppedFor)),
  ]);
  const summary = [
    t("race.took", count(answersTaken), count(answersPossible), titleOf(race.benchmark)),
    race.winner && t("race.claim", limitText(tolerance, true)),
  ];
  return runSection(
    "race",
    t("race.title"),
    h("div.card.stack.padded", {}, h("p", {}, summary.filter(Boolean).join(" ")), h("div.lanes", {}, lanes)),
  );
}

function checkpointTable({ checkpoints: all }, curves, runs) {
  const rows = all.map(({ name, step, state, uid, role, notes }) => [
    [uid ? runLink(uid, name) : h("span.title", {}, name), notes.map((text) => h("div.hint", {}, storedText(text)))],
    h(
      "div.badges",
      {},
      role && tonedPill(role === "best" ? "better" : "accent", t(`sweep.role.${role}`)),
      runs.has(uid)
        ? stateOfRun(runs.get(uid))
        : tonedPill("", TEXT[`checkpoint.${state}`] ? t(`checkpoint.${state}`) : state),
    ),
    step == null ? "" : count(step),
    ...curves.map(({ scores, partial }) => {
      const score = scores.get(name);
      const below = partial.includes(name) ? h("span.hint", {}, t("sweep.partial")) : score && changeWithTest(score);
      return score && [h("div.whole", {}, scoreWithInterval(score)), below];
    }),
  ]);
  const titles = curves.map(({ benchmark, scores }) => `${titleOf(benchmark)} · ${[...scores.values()][0].label}`);
  return tableCard([t("sweep.checkpoint"), t("list.state"), t("sweep.step"), ...titles], rows);
}

const numberBadge = (number, kind = "") => h(`span.numbered.${kind}`, {}, number);

function gridSections({ grid, latest }) {
  const table = ({ benchmark, scores }) => {
    const metrics = new Map(Object.values(scores).flatMap((its) => its.map(({ name, label }) => [name, label])));
    const rows = latest.map((run, index) => [
      [numberBadge(index + 1), runLink(run.uid, run.model, benchmark)],
      ...[...metrics.keys()].map((metric) => {
        const score = scores[run.uid]?.find(({ name }) => name === metric);
        const result = { benchmark, run: run.uid, against: index ? latest[0].uid : "", metric };
        return score ? [h("div.whole", {}, scoreLink(result, scoreWithInterval(score))), changeWithTest(score)] : "–";
      }),
      stateOfRun(run),
    ]);
    return tableCard([titleOf(benchmark), ...metrics.values(), t("list.state")], rows);
  };
  const method = [t("grid.paired"), grid.tests > 1 && t("grid.holm", grid.tests)].filter(Boolean).join(" ");
  return (
    grid.tables.length > 0 && [
      runSection("grid", t("run.scores"), h("div.stack", {}, grid.tables.map(table), h("p.hint", {}, method))),
      holds(questionsRoute(grid.tables[0].benchmark)) &&
        runSection("answers", t("grid.answers"), carried(questionPlace)),
    ]
  );
}

const questionsRoute = (benchmark) => `${groupRoute(shownGroup())}/${routeOf("questions", benchmark)}`;
const questionPlace = h("div.stack");
let questionShown = null;

async function showQuestion({ grid, latest }) {
  const benchmarks = grid.tables.map(({ benchmark }) => benchmark);
  const benchmark = benchmarks.includes(view.get("of")) ? view.get("of") : benchmarks[0];
  const [route, wanted] = [benchmark && questionsRoute(benchmark), view.get("question")];
  const state = JSON.stringify([route, wanted, language(), latest.map(({ uid, phase }) => [uid, phase])]);
  if (!questionPlace.isConnected || state === questionShown) return;
  questionShown = state;
  if (questionPlace.dataset.of !== groupRoute(shownGroup())) put(questionPlace, notice(t("loading")));
  questionPlace.dataset.of = groupRoute(shownGroup());
  const choice = (key, label, values, chosen, more) =>
    h(
      "select",
      { "aria-label": label, "data-key": key, onchange: ({ target }) => go({ [key]: target.value, ...more }) },
      values.map((value) => h("option", { value, selected: value === chosen }, key === "of" ? titleOf(value) : value)),
    );
  const content = async () => {
    const { ids, total, differing } = await load(route);
    const number = Math.max(0, ids.indexOf(wanted));
    const move = (key, by) =>
      h(
        "button.control",
        { "data-key": key, onclick: () => go({ question: ids.at((number + by) % ids.length) }) },
        t(key),
      );
    const told = [
      t("grid.differing", count(differing), count(total)),
      ids.length < total && t("grid.listed", count(ids.length)),
    ];
    return [
      h(
        "div.badges",
        {},
        benchmarks.length > 1 && choice("of", t("benchmark"), benchmarks, benchmark, { question: null }),
        ids.length > 0 && [
          choice("question", t("grid.question"), ids, ids[number]),
          move("grid.previous", -1),
          move("grid.next", 1),
          h("span.hint", {}, told.filter(Boolean).join(" ")),
        ],
      ),
      wanted && !ids.includes(wanted) && notice(t("grid.lost", wanted), "warning"),
      ids.length ? questionCards(await load(`${route}/${number}`), benchmark, latest) : notice(t("grid.noAnswers")),
    ];
  };
  const drawn = await content().catch((error) => notice(error.message, "bad"));
  if (state === questionShown) redraw(questionPlace, drawn);
}

function questionCards({ id, question, target, answers }, benchmark, runs) {
  const text = (content) => h("div.said", { dir: "auto", tabindex: 0 }, content);
  const card = ({ uid, score, standing, prompt, answer, error, truncated }) => {
    const index = runs.findIndex((run) => run.uid === uid);
    const tone = { best: "better", worst: "worse" }[standing] ?? "";
    const result = { benchmark, run: uid, against: index ? runs[0].uid : "", tab: "all", sample: id };
    return h(
      `article.card.stack.reply.${tone}`,
      {},
      h(
        "header",
        {},
        h("h3", {}, numberBadge(index + 1), runs[index]?.model),
        score != null && tonedPill(tone, `${t("score")} ${figure(score)}`),
      ),
      error ? notice(error, "bad") : text(answer),
      truncated && h("p", {}, tonedPill("worse", t("grid.truncated"))),
      prompt && h("details", {}, h("summary.hint", {}, t("grid.prompt")), text(prompt)),
      resultLink(result, { class: "onward", "data-key": `whole/${uid}` }, t("grid.whole")),
    );
  };
  return [
    h(
      "div.card.stack.padded",
      {},
      h("span.hint", {}, t("grid.question")),
      text(question),
      target && [h("span.hint", {}, t("grid.reference")), text(target)],
    ),
    h("div.replies", {}, answers.map(card)),
  ];
}

function tradeOffSection({ tradeOffs, latest }) {
  const chart = ({ benchmark, against, points }) => {
    const placed = points.map((each) => ({ ...each, index: latest.findIndex(({ uid }) => uid === each.uid) }));
    const { around, line, point } = plotFrame(
      points.map(({ cost }) => cost),
      points.map(({ score }) => score),
      [],
      figure,
      tradeOffs.length === 1,
    );
    const [title, best] = [`${titleOf(benchmark)} · ${points[0].score.label}`, placed.filter(({ onFrontier }) => onFrontier)];
    const kindOf = ({ onFrontier }) => (onFrontier ? "" : "beaten");
    return plotCard(
      title,
      `${t(`usage.${against}`)} →`,
      around(
        `${title}, ${t(`usage.${against}`)}. ${t("frontier.on")}: ${best.map(({ index }) => latest[index].model).join(", ")}`,
        line(best.map(({ cost, score }) => [cost, score.value])),
        [...placed.filter(kindOf), ...best].map((each) =>
          point(each.cost, each.score, kindOf(each), latest[each.index].model, each.index + 1),
        ),
      ),
      h(
        "ul.placed",
        {},
        placed.map((each) =>
          h(
            "li",
            {},
            h("span", {}, numberBadge(each.index + 1, kindOf(each)), latest[each.index].model),
            each.onFrontier && tonedPill("accent", t("frontier.on")),
            h("span.hint.value.whole", {}, `${amount(each.score.value, each.score.ratio)} · ${figure(each.cost)}`),
          ),
        ),
      ),
    );
  };
  return h(
    "section.part",
    { id: "frontier" },
    heading("h2", t("frontier.title"), t("frontier.hint")),
    h("div.plots", {}, tradeOffs.map(chart)),
  );
}
