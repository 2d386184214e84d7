// A run's own page: the verdict, each rule, the warnings, what differs from the baseline, and the cost.
addTexts({
  "run.says.Passed": ["{0} may ship: every rule of its gate holds.", "{0} 可以发布：门禁的所有规则均已满足。"],
  "run.says.Failed": ["{0} may not ship: it failed its gate.", "{0} 不可发布：门禁未通过。"],
  "run.says.Inconclusive": ["{0} may not ship yet: its gate could not decide.", "{0} 暂不可发布：门禁尚无定论。"],
  "run.says.warned": [
    "The gate could not decide on {0}, and is set to warn only.",
    "门禁对 {0} 尚无定论，且被设为仅警告。",
  ],
  "run.says.Succeeded": ["{0} was scored, with no gate to decide on it.", "{0} 已完成评分，但没有门禁来作判定。"],
  "run.says.dropped": ["{0} was dropped from its race.", "{0} 已在竞速中被淘汰。"],
  "run.says.broke": ["The run failed, so {0} has no verdict.", "运行失败，因此 {0} 没有结论。"],
  "run.says.Running": ["{0} is being evaluated.", "正在评测 {0}。"],
  "run.says.Pending": ["The run of {0} has not begun.", "{0} 的运行尚未开始。"],
  "run.says.Queued": ["The run of {0} waits its turn.", "{0} 的运行正在排队。"],
  "run.says.Suspended": ["The run of {0} is suspended.", "{0} 的运行已暂停。"],
  "run.Succeeded": ["Succeeded", "已完成"],
  "run.Dropped": ["Dropped", "已淘汰"],
  "run.progress": ["{0} of {1} samples", "已完成 {0} / {1} 个样本"],
  "run.badInput": [
    "Its settings or its data are at fault, so running it again as it is would not help.",
    "问题出在配置或数据上，原样重跑无济于事。",
  ],
  "run.health": ["Health: {0}, grade {1}. The weakest is {2}.", "健康分：{0}，等级 {1}。最弱的是 {2}。"],
  "run.rules": ["Rules", "规则"],
  "run.rulesOmitted": ["More rules, which the run had no room to list: {0}", "另有 {0} 条规则因篇幅未列出"],
  "run.rulesWithheld": [
    "Its rules are left out, since they tell of a run that this file does not hold.",
    "其规则涉及本文件不含的运行，因此未列出。",
  ],
  "rule.Passed": ["Passed", "通过"],
  "rule.Failed": ["Failed", "未通过"],
  "rule.Inconclusive": ["Inconclusive", "无定论"],
  "rule.threshold.higher": ["Must be at least {0}", "不得低于 {0}"],
  "rule.threshold.lower": ["Must be at most {0}", "不得高于 {0}"],
  "rule.maxRegression.higher": ["May fall by at most {0}", "降幅不得超过 {0}"],
  "rule.maxRegression.lower": ["May rise by at most {0}", "升幅不得超过 {0}"],
  "rule.points": ["{0} points", "{0} 个百分点"],
  "rule.in": ["in {0}", "分类 {0}"],
  "rule.why": ["Why it matters", "设立原因"],
  "rule.threshold": ["threshold {0}", "阈值 {0}"],
  "rule.maxRegression": ["margin {0}", "容差 {0}"],
  "rule.unchanged": ["no change", "无变化"],
  "rule.worse": ["See the samples that got worse", "查看变差的样本"],
  "rule.samples": ["See the samples", "查看样本"],
  "rule.one-sided": [
    "The gate's test is one-sided, so it can decide while this two-sided interval still reaches across the margin.",
    "门禁采用单侧检验，因此即使此双侧区间仍跨过容差，也可能得出结论。",
  ],
  "rule.score-alone": ["This rule goes by the score alone, not by its interval.", "此规则只看分数，不看置信区间。"],
  "rule.more-than-interval": [
    "The interval alone would decide. The gate also allows for missing scores, few samples and the number of its rules.",
    "单看区间似可判定，但门禁还考虑了缺失的分数、样本量和规则数量。",
  ],
  "settle.title": ["What would settle it", "如何才能定论"],
  "settle.needed": ["About {0} problems, if the scores stay as they are.", "若分数保持不变，约需 {0} 道题。"],
  "settle.had": ["This run had {0}.", "本次运行有 {0} 道。"],
  "settle.available": ["The whole benchmark has {0}.", "整个基准共有 {0} 道。"],
  "settle.more": [
    "More problems, unless the true score lies right at the limit.",
    "更多题目，除非真实分数恰在界限上。",
  ],
  "settle.Metric": ["A score on this metric that the rule can judge.", "此指标上可供规则判定的分数。"],
  "settle.Baseline": ["A baseline that can be compared with this run.", "一个可与本次运行比较的基线。"],
  "settle.Answers": ["Answers that are not cut off, empty or unparsed.", "未被截断、非空且可解析的回答。"],
  "settle.Samples": ["The samples that the message above says are lacking.", "补齐上述信息所指缺少的样本。"],
  "settle.SLO": ["An SLO that exists and has data.", "一个存在且有数据的 SLO。"],
  "settle.Approval": ["An approval that is in force.", "一份仍然有效的批准。"],
  "run.warnings": ["Warnings", "警告"],
  "run.scores": ["Scores", "分数"],
  "run.from": ["Change from {0}", "相对 {0} 的变化"],
  "run.differs": ["What differs from the baseline", "与基线的不同之处"],
  "run.baselineGone": [
    "Its baseline, {0}, is not here. It may have been pruned.",
    "其基线 {0} 不在这里，可能已被清理。",
  ],
  "run.nothingKnown": ["nothing known", "没有已知差异"],
  "run.several": [
    "More than one thing differs, so the change cannot be put down to any one.",
    "不同之处不止一项，因此无法把变化归因于其中任何一项。",
  ],
  "run.setting": ["Setting", "设置"],
  "run.this": ["This run", "本次运行"],
  "differs.model": ["model", "模型"],
  "differs.judge": ["judge", "裁判"],
  "differs.generation settings": ["generation settings", "生成参数"],
  "differs.harness": ["harness", "评测框架"],
  "differs.rubric": ["rubric", "评分标准"],
  "differs.data": ["data", "数据"],
  "differs.prompt": ["prompt", "提示词"],
  "differs.scoring": ["scoring", "评分方式"],
  "differs.rows": ["rows", "数据行"],
  "differs.the order of the rows": ["the order of the rows", "数据行的顺序"],
  "run.cost": ["Cost", "开销"],
  "run.took": ["Took", "耗时"],
  "run.gpu": ["GPU seconds", "GPU 秒数"],
  "run.judged": ["{0}: calls {1}, tokens {2}", "{0}：调用 {1} 次，{2} 个 token"],
  "run.judgeCost": ["cost {0}", "费用 {0}"],
  "usage.cost_per_1k": ["Cost per 1,000 answers", "每千个回答的费用"],
  "usage.completion_tokens_mean": ["Tokens an answer", "每个回答的 token 数"],
  "usage.latency_p50": ["Median latency (ms)", "延迟中位数（毫秒）"],
  "usage.latency_p95": ["Latency p95 (ms)", "延迟 p95（毫秒）"],
  "tally.errors": ["{0} errored", "{0} 个出错"],
  "tally.truncated": ["{0} truncated", "{0} 个被截断"],
  "tally.empty": ["{0} empty", "{0} 个为空"],
  "tally.unparsed": ["{0} unparsed", "{0} 个无法解析"],
  "tally.cached": ["{0} cached", "{0} 个来自缓存"],
  "run.logs": ["Logs", "日志"],
  "run.showLogs": ["Show the logs", "显示日志"],
  "run.noLogs": ["There are no logs here.", "这里没有日志。"],
  "run.logCut": ["Only its end. `evalplane logs` has more.", "仅显示末尾。`evalplane logs` 可查看更多。"],
});

addView("run", {
  under: "runs",
  seconds: 5,
  keys: ["logs"],
  routes: () => ({ page: routeOf("runs", view.get("id") ?? "-"), titles: "titles" }),
  title: ({ page }) => page.run.name,
  facts: ({ page: { run } }) => [`${t("model")} ${run.model}`, run.namespace, moment(run.created)],
  draw: ({ page }) => [
    runVerdict(page),
    page.failure && runLogs(page.run),
    page.rules.length > 0 ? runRules(page) : page.run.verdict && notice(t("run.rulesWithheld")),
    page.warnings.length > 0 &&
      runSection(
        "warnings",
        t("run.warnings"),
        h(
          "div.stack",
          { lang: "en" },
          page.warnings.map((text) => notice(text, "warning")),
        ),
      ),
    page.benchmarks.length > 0 && runScores(page),
    page.baseline && runDifferences(page),
    runCost(page),
    !page.failure && runLogs(page.run),
  ],
});

const VERDICT_TONES = { Passed: "better", Failed: "worse", Inconclusive: "unsure" };
const PHASE_TONES = { Running: "accent", Failed: "worse", Suspended: "unsure" };
// As the matrix heads its column. A view that calls this has the route `titles`.
function titleOf(benchmark) {
  const { titles } = loaded.get("titles").document;
  return Object.hasOwn(titles, benchmark) ? translated(titles[benchmark]) : benchmark;
}

const titlesOf = (benchmarks) => benchmarks.map(titleOf).join(", ");
const runSection = (id, title, ...content) =>
  h("section.part", { id, "aria-label": title }, heading("h2", title), content);
const tonedPill = (tone, text) => h(`span.pill.${tone ?? ""}`, {}, text);
const gatePill = (verdict) => verdict && tonedPill(VERDICT_TONES[verdict], t(`row.gate.${verdict}`));
const phasePill = ({ phase, dropped }) =>
  phase &&
  tonedPill(PHASE_TONES[phase], t(dropped ? "run.Dropped" : `${phase === "Succeeded" ? "run" : "row"}.${phase}`));
const runLink = (uid, text, place = "") =>
  link({ view: "run", id: uid }, { class: "title", "data-key": `run/${place}/${uid}` }, text);
// What a run stored is in English.
const storedText = (text) => h("p.prose", { lang: "en" }, text);
const progressBar = ({ done, total }) =>
  h("progress", { value: done, max: total, "aria-label": t("run.progress", count(done), count(total)) });

// For an element that outlasts redraws. Moving it to its new parent would take the keyboard out of it.
function carried(element) {
  const focused = document.activeElement;
  if (element.contains(focused)) queueMicrotask(() => focused.focus({ preventScroll: true }));
  return element;
}

function verdictSentence({ run, blocked }) {
  if (run.phase === "Failed") return "broke";
  if (run.dropped) return "dropped";
  return run.verdict === "Inconclusive" && !blocked ? "warned" : (run.verdict ?? run.phase);
}

function runVerdict(page) {
  const { run, failure, health } = page;
  const deciding = page.rules.filter(({ verdict }) => verdict === run.verdict && verdict !== "Passed");
  return h(
    `section.card.verdict.${VERDICT_TONES[run.verdict] ?? PHASE_TONES[run.phase] ?? ""}`,
    { id: "verdict" },
    h(
      "div.badges",
      {},
      phasePill(run),
      gatePill(run.verdict),
      run.reason && run.reason !== run.phase && h("code", {}, run.reason),
      page.group && groupLink(page.group, `${t(`kind.${page.group.kind}`)} ${page.group.name}`),
    ),
    h("h2", {}, t(`run.says.${verdictSentence(page)}`, run.model)),
    deciding.length > 0 && h("p", {}, `${t(`rule.${run.verdict}`)}: `, deciding.map(ruleSubject).join("; ")),
    (failure || page.message) && storedText(failure?.message ?? page.message),
    failure?.badInput && h("p.hint", {}, t("run.badInput")),
    run.phase !== "Succeeded" &&
      run.progress?.total > 0 &&
      h(
        "div.badges",
        {},
        progressBar(run.progress),
        t("run.progress", count(run.progress.done), count(run.progress.total)),
      ),
    health && h("p.hint", {}, t("run.health", health.score, health.grade, health.weakest)),
  );
}

const ruleSubject = (rule) =>
  rule.slo
    ? `SLO ${rule.slo}`
    : [rule.benchmark && titleOf(rule.benchmark), rule.label ?? rule.metric, rule.category && t("rule.in", rule.category)]
        .filter(Boolean)
        .join(" · ");

const runRules = (page) =>
  runSection(
    "rules",
    t("run.rules"),
    h(
      "div.stack",
      {},
      page.rules.map((rule, index) => ruleCard(page, rule, index)),
      page.rulesOmitted > 0 && notice(t("run.rulesOmitted", page.rulesOmitted)),
    ),
  );

function ruleDemand({ kind, figure: { limit, ratio, direction, unit } }) {
  const margin = ratio ? t("rule.points", figure(100 * Math.abs(limit))) : figure(Math.abs(limit));
  return (
    t(`rule.${kind}.${direction}`, kind === "threshold" ? limitText(limit, ratio) : margin) + (unit ? ` ${unit}` : "")
  );
}

// A limit is shown as it was written, and not rounded as a score is.
const limitText = (limit, ratio) => (ratio ? `${figure(100 * limit)}%` : figure(limit)).replace("-", "−");

function ruleCard({ run, baseline }, rule, index) {
  const result = { benchmark: rule.benchmark, run: run.uid, against: baseline?.uid, category: rule.category };
  const worse = rule.samples?.tab === "worse";
  const regressed = rule.figure?.regressed;
  const samples =
    rule.samples &&
    holds(routeOf("results", rule.benchmark, run.uid)) &&
    resultLink(
      { ...result, ...rule.samples, ...(worse && !regressed && { tab: "all" }) },
      { class: "onward", "data-key": `rule/${index}` },
      worse && regressed ? `${t("rule.worse")} (${count(regressed)})` : t("rule.samples"),
    );
  return h(
    `article.card.rule.${VERDICT_TONES[rule.verdict]}`,
    {},
    h(
      "div.stack",
      {},
      h(
        "div.badges",
        {},
        tonedPill(VERDICT_TONES[rule.verdict], t(`rule.${rule.verdict}`)),
        h("h3", {}, ruleSubject(rule)),
      ),
      rule.figure && h("p.title", {}, ruleDemand(rule)),
      rule.reason && h("p.prose", { dir: "auto" }, h("span.hint", {}, `${t("rule.why")}: `), rule.reason),
      h("div.hint", {}, storedText(rule.message)),
      samples,
    ),
    rule.figure && ruleFigure(rule),
    rule.verdict === "Inconclusive" &&
      h("p.notice.warning.settle", {}, h("b", {}, `${t("settle.title")}: `), settleText(rule)),
  );
}

function settleText({ samplesNeeded, problems, available, missing }) {
  if (missing) return t(`settle.${missing}`);
  return [
    samplesNeeded ? t("settle.needed", count(samplesNeeded)) : t("settle.more"),
    problems && t("settle.had", count(problems)),
    available && t("settle.available", count(available)),
  ]
    .filter(Boolean)
    .join(" ");
}

// The interval on a line, of which the side that breaks the rule is shaded.
function ruleFigure({ kind, figure: drawn }) {
  const { value, low = value, high = value, limit, ratio, direction } = drawn;
  const isChange = kind === "maxRegression";
  const x = scale([low, high, limit, ...(isChange ? [0] : [])], 0, 1, 0.22);
  const at = (place) => ({ style: { left: percent(x(place)) } });
  const between = (from, to) => ({ style: { left: percent(from), width: percent(to - from) } });
  const print = isChange ? signed : amount;
  return h(
    "figure.gauge",
    {},
    h(
      "p",
      {},
      h("b.value", {}, print(value, ratio), drawn.unit && ` ${drawn.unit}`),
      drawn.low != null && h("span.hint", {}, `${t("interval")}: ${intervalOf(drawn, ratio, print)}`),
    ),
    h(
      "div.ruler",
      { role: "img", "aria-label": `${print(value, ratio)}, ${t(`rule.${kind}`, limitText(limit, ratio))}` },
      h("span.beyond", direction === "higher" ? between(0, x(limit)) : between(x(limit), 1)),
      isChange && limit !== 0 && h("span.zero", at(0), h("span", {}, t("rule.unchanged"))),
      h(
        "span.limit",
        at(limit),
        h("span", {}, t(`rule.${kind}`, limitText(limit, ratio).replace(isChange ? "%" : "", ""))),
      ),
      h("span.reach", between(x(low), x(high))),
      h("span.seen", at(value)),
    ),
    drawn.caveat && h("p.hint", {}, t(`rule.${drawn.caveat}`)),
  );
}

const scoreWithInterval = (score) => [
  h("b.value", {}, amount(score.value, score.ratio)),
  score.low != null && [" ", h("span.hint.whole", {}, intervalOf(score, score.ratio))],
];

const changeWithTest = ({ change, ratio }) =>
  change && [changeChip(change, ratio), " ", h("span.hint.whole", {}, pText(change.pValue))];

const countsText = (counts) =>
  [
    count(counts.samples ?? 0),
    subsetOf(counts),
    counts.partial && t("mark.partial"),
    ...["errors", "truncated", "empty", "unparsed", "cached"].map(
      (each) => counts[each] && t(`tally.${each}`, count(counts[each])),
    ),
  ]
    .filter(Boolean)
    .join(" · ");

// It leads to the samples, where those are at hand.
const scoreLink = (result, ...content) =>
  holds(routeOf("results", result.benchmark, result.run))
    ? resultLink(result, { "data-key": `score/${Object.values(result).join("/")}` }, content)
    : content;

const tableCard = (headings, rows) => {
  const table = listing(headings, rows);
  table.dataset.scroll = "";
  table.dataset.key = `table/${headings.join("/")}`;
  return h("div.card.long", {}, table);
};

function runScores({ run, baseline, benchmarks }) {
  const rows = benchmarks.flatMap(({ name, scores, counts }) =>
    scores.map((score, index) => [
      !index && h("span.title", {}, titleOf(name)),
      scoreLink(
        { benchmark: name, run: run.uid, against: baseline?.uid, metric: index ? score.name : null },
        score.label,
      ),
      scoreWithInterval(score),
      ...(baseline ? [changeWithTest(score)] : []),
      !index && h("span.hint", {}, countsText(counts)),
    ]),
  );
  const headings = [t("benchmark"), t("metric"), `${t("score")} · ${t("interval")}`];
  return runSection(
    "scores",
    t("run.scores"),
    tableCard([...headings, ...(baseline ? [t("run.from", baseline.name)] : []), t("samples")], rows),
  );
}

function runDifferences({ baseline, baselineModel, benchmarks, settings: changes }) {
  if (!baselineModel) return runSection("differences", t("run.differs"), notice(t("run.baselineGone", baseline.name)));
  const compared = benchmarks.filter(({ changed }) => changed);
  const named = (changed) => changed.map((each) => (TEXT[`differs.${each}`] ? t(`differs.${each}`) : each)).join(", ");
  const alike = [...Map.groupBy(compared, ({ changed }) => named(changed) || t("run.nothingKnown"))];
  const value = (text) => h("span.setting", { dir: "auto" }, text ?? "–");
  return runSection(
    "differences",
    t("run.differs"),
    h(
      "div.stack",
      {},
      h("p", {}, `${t("baseline")}: `, runLink(baseline.uid, baseline.name)),
      alike.map(([what, its]) => h("p", {}, `${titlesOf(its.map(({ name }) => name))}: `, h("b", {}, what))),
      compared.some(({ changed }) => changed.filter((each) => each !== "rows").length > 1) &&
        notice(t("run.several"), "warning"),
      changes.length > 0 &&
        tableCard(
          [t("run.setting"), t("baseline"), t("run.this")],
          changes.map((each) => [
            [
              h("code", {}, each.name),
              each.benchmarks.length < compared.length && h("div.hint", {}, titlesOf(each.benchmarks)),
            ],
            value(each.base),
            value(each.own),
          ]),
        ),
    ),
  );
}

function durationText(seconds) {
  const [unit, size] = Object.entries({ hour: 3600, minute: 60 }).find(([, each]) => seconds >= 2 * each) ?? [
    "second",
    1,
  ];
  return (seconds / size).toLocaleString(language(), {
    style: "unit",
    unit,
    unitDisplay: "long",
    maximumFractionDigits: 1,
  });
}

function runCost({ seconds, gpuSeconds, benchmarks }) {
  const totals = [
    seconds != null && ["run.took", durationText(seconds)],
    gpuSeconds > 0 && ["run.gpu", count(gpuSeconds)],
  ].filter(Boolean);
  const measures = ["cost_per_1k", "completion_tokens_mean", "latency_p50", "latency_p95"].filter((name) =>
    benchmarks.some(({ usage }) => name in usage),
  );
  const judged = benchmarks.some(({ judge }) => judge);
  const judgeText = ({ model, calls, promptTokens, completionTokens, cost }) =>
    t("run.judged", model, count(calls), count(promptTokens + completionTokens)) +
    (cost == null ? "" : `, ${t("run.judgeCost", figure(cost))}`);
  const rows = benchmarks.map(({ name, usage, judge }) => [
    h("span.title", {}, titleOf(name)),
    ...measures.map((each) => (each in usage ? figure(usage[each]) : "–")),
    ...(judged ? [judge ? judgeText(judge) : "–"] : []),
  ]);
  const headings = [t("benchmark"), ...measures.map((each) => t(`usage.${each}`)), ...(judged ? [t("judge")] : [])];
  if (!totals.length && headings.length === 1) return null;
  return runSection(
    "cost",
    t("run.cost"),
    h(
      "div.stack",
      {},
      h(
        "div.totals",
        {},
        totals.map(([name, text]) => h("p", {}, h("span.hint", {}, t(name)), h("b", {}, text))),
      ),
      headings.length > 1 && tableCard(headings, rows),
    ),
  );
}

let shownLogs = {};

// They are read again whenever the run has changed. Meanwhile those that were read last stay.
function runLogs(run) {
  const route = routeOf("runs", run.uid, "logs");
  if (!holds(route)) return null;
  if (run.phase !== "Failed" && !view.has("logs")) {
    return h("p", {}, h("button.control", { "data-key": "logs", onclick: () => go({ logs: "" }) }, t("run.showLogs")));
  }
  if (shownLogs.route !== route) shownLogs = { route, place: h("div.stack", {}, notice(t("loading"))) };
  const { place } = shownLogs;
  const logCard = ({ name, text, cut }) =>
    h(
      "div.card.run-log",
      {},
      h("div.badges", {}, h("h3", {}, name), cut && h("span.hint", {}, withCode(t("run.logCut")))),
      h("pre", { tabindex: 0, role: "region", "aria-label": name, "data-key": `log/${name}` }, text),
    );
  load(route).then(
    ({ logs }) => {
      redraw(place, logs.length ? logs.map(logCard) : notice(t("run.noLogs")));
      place.querySelectorAll("pre").forEach((each) => (each.scrollTop = each.scrollHeight));
    },
    (error) => put(place, notice(error.message, "bad")),
  );
  const section = runSection("logs", t("run.logs"), carried(place));
  return fill(section, { tabindex: -1, "data-key": "logs" }, [...section.children]);
}
