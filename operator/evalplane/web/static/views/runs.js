// The list of runs, suites and error budgets.
addTexts({
  "list.title": ["Runs", "运行列表"],
  "list.find": ["Find a run", "查找运行"],
  "list.state": ["State", "状态"],
  "list.any": ["Any state", "全部状态"],
  "list.unfinished": ["Not finished", "未结束"],
  "list.name": ["Name", "名称"],
  "list.benchmarks": ["Benchmarks", "基准"],
  "list.count": ["Runs: {0}", "共 {0} 次运行"],
  "list.empty": ["There are no runs here.", "这里没有运行。"],
  "list.more": ["Show more", "显示更多"],
  "list.groups": ["Suites, sweeps and grids", "套件、检查点扫描与网格"],
  "list.lastRun": ["Last run", "最近运行"],
  "list.scored": ["{0} of {1} checkpoints scored", "已评分 {0} / {1} 个检查点"],
  "list.best": ["Best: {0}", "最佳：{0}"],
  "list.next": ["Next run: {0}", "下次运行：{0}"],
  "kind.suite": ["Suite", "套件"],
  "kind.sweep": ["Sweep", "检查点扫描"],
  "kind.grid": ["Grid", "网格"],
  "budget.title": ["Error budgets", "错误预算"],
  "budget.left": ["of the budget left", "预算剩余"],
  "budget.runs": [
    "{0} of {1} runs were good in {2}. The objective is {3}.",
    "{2} 内 {1} 次运行中有 {0} 次达标。目标为 {3}。",
  ],
  "budget.samples": [
    "{0} of {1} samples were good in {2}. The objective is {3}.",
    "{2} 内 {1} 个样本中有 {0} 个达标。目标为 {3}。",
  ],
  "budget.burn": ["Burn rate: {0}", "消耗速率：{0}"],
  "budget.days": ["Days left: {0}", "剩余天数：{0}"],
  "budget.Healthy": ["Healthy", "健康"],
  "budget.Burning": ["Burning", "消耗中"],
  "budget.Exhausted": ["Exhausted", "已耗尽"],
  "budget.NoData": ["No data", "无数据"],
});

const RUNS_AT_FIRST = 100;
const RUN_FILTERS = {
  "list.unfinished": ({ phase }) => phase !== "Succeeded" && phase !== "Failed",
  "row.Failed": ({ phase }) => phase === "Failed",
  "row.gate.Failed": ({ verdict }) => verdict === "Failed",
  "row.gate.Inconclusive": ({ verdict }) => verdict === "Inconclusive",
  "row.gate.Passed": ({ verdict }) => verdict === "Passed",
};

// Typing must outlast a redraw, so the list keeps one field.
const runSearch = h("input", {
  type: "search",
  "data-key": "find",
  oninput: ({ target, isComposing }) => isComposing || go({ find: target.value || null }),
  oncompositionend: ({ target }) => go({ find: target.value || null }),
});

addView("runs", {
  tab: { place: 2, text: "list.title" },
  seconds: 5,
  keys: ["find", "state", "rows"],
  routes: () => ({ all: "runs", titles: "titles" }),
  title: () => t("list.title"),
  facts: ({ all }) => [t("list.count", count(all.runs.length))],
  controls: runFilters,
  draw({ all }) {
    const words = (view.get("find") ?? "").trim().toLowerCase();
    const matches = (...texts) => texts.join(" ").toLowerCase().includes(words);
    const textsOf = ({ name, model, benchmarks }) => [name, model, ...benchmarks, titlesOf(benchmarks)];
    const inState = Object.hasOwn(RUN_FILTERS, view.get("state")) ? RUN_FILTERS[view.get("state")] : () => true;
    const groups = all.groups.filter((each) => holds(groupRoute(each)) && matches(each.name) && inState(each));
    return [
      all.unread.map((text) => notice(text, "warning")),
      all.budgets.length > 0 &&
        runSection("budgets", t("budget.title"), h("div.multiples", {}, all.budgets.map(budgetCard))),
      groups.length > 0 && runSection("groups", t("list.groups"), groupTable(groups)),
      runTable(all.runs.filter((run) => matches(...textsOf(run)) && inState(run))),
    ];
  },
});

function runFilters() {
  if (runSearch.value !== (view.get("find") ?? "")) runSearch.value = view.get("find") ?? "";
  const option = (key, value = key) => h("option", { value, selected: value === view.get("state") }, t(key));
  return [
    fill(carried(runSearch), { placeholder: t("list.find"), "aria-label": t("list.find") }, []),
    h(
      "select",
      {
        "aria-label": t("list.state"),
        "data-key": "state",
        onchange: ({ target }) => go({ state: target.value || null }),
      },
      option("list.any", ""),
      Object.keys(RUN_FILTERS).map((key) => option(key)),
    ),
  ];
}

const groupRoute = ({ kind, namespace, name }) => routeOf("groups", kind, namespace, name);
const groupLink = (group, text) =>
  holds(groupRoute(group)) &&
  link(
    { view: group.kind, id: `${group.namespace}/${group.name}` },
    { class: "title", "data-key": groupRoute(group) },
    text,
  );

const stateOfRun = (run) =>
  h(
    "div.badges",
    {},
    phasePill(run),
    gatePill(run.verdict),
    run.reason && run.reason !== run.phase && h("span.hint", {}, run.reason),
    run.progress?.total > 0 &&
      RUN_FILTERS["list.unfinished"](run) && [progressBar(run.progress), h("span.hint", {}, run.progress.summary)],
  );

function runTable(runs) {
  if (!runs.length) return notice(t("list.empty"));
  const most = Number(view.get("rows")) || RUNS_AT_FIRST;
  const rows = runs
    .slice(0, most)
    .map((run) => [
      [runLink(run.uid, run.name), run.model !== run.name && h("div.hint", {}, run.model)],
      stateOfRun(run),
      h("span.value.whole", {}, run.score),
      titlesOf(run.benchmarks),
      h("span.hint.whole", {}, moment(run.created)),
    ]);
  return runSection(
    "runs",
    t("list.title"),
    h(
      "div.stack",
      {},
      tableCard([t("run"), t("list.state"), t("score"), t("list.benchmarks"), t("time")], rows),
      runs.length > most &&
        h(
          "p",
          {},
          h(
            "button.control",
            { "data-key": "rows", onclick: () => go({ rows: most + 5 * RUNS_AT_FIRST }) },
            t("list.more"),
          ),
        ),
    ),
  );
}

const groupFacts = (group) => [
  group.checkpoints != null
    ? t("list.scored", count(group.scored), count(group.checkpoints))
    : t("list.count", count(group.runs)),
  group.best && t("list.best", group.best),
  group.nextRun && t("list.next", moment(group.nextRun)),
];

const groupTable = (groups) =>
  tableCard(
    [t("list.name"), t("list.state"), t("list.title"), t("list.lastRun")],
    groups.map((group) => [
      [groupLink(group, group.name), h("div.hint", {}, t(`kind.${group.kind}`))],
      stateOfRun({ ...group, reason: group.verdict ? null : group.reason }),
      groupFacts(group).filter(Boolean).join(" · "),
      h("span.hint.whole", {}, moment(group.lastRun)),
    ]),
  );

function budgetCard({ name, events, objective, window: period, status, notes }) {
  const tone = { Healthy: "better", Burning: "unsure", Exhausted: "worse" }[status.state] ?? "";
  const rates = Object.entries(status.burnRates ?? {}).filter(([span]) => span !== "latest");
  return h(
    `article.card.budget.stack.${tone}`,
    {},
    h("div.badges", {}, h("h3", {}, name), tonedPill(tone, t(`budget.${status.state ?? "NoData"}`))),
    status.budgetSummary && [
      h("p", {}, h("b.value", {}, status.budgetSummary), " ", h("span.hint", {}, t("budget.left"))),
      h("div.meter", {}, bar(status.budgetRemaining)),
    ],
    h(
      "p",
      {},
      t(`budget.${events}`, count(status.good), count(status.total), period, `${+(100 * objective).toPrecision(10)}%`),
    ),
    rates.length > 0 &&
      h("p.hint", {}, t("budget.burn", rates.map(([span, rate]) => `${span} ${+rate.toPrecision(3)}`).join(" · "))),
    status.daysLeft != null && h("p.hint", {}, t("budget.days", status.daysLeft.toFixed(1))),
    notes.map((text) => notice(text, "warning")),
  );
}
