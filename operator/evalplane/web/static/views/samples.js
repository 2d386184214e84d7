// The samples of an opened cell: a list of problems, and one problem with each run's answer side by side.
addTexts({
  "tab.worse": ["Got worse", "变差的题"],
  "tab.better": ["Got better", "变好的题"],
  "tab.down": ["Went down", "下降的题"],
  "tab.up": ["Went up", "上升的题"],
  "tab.missed": ["Missed", "失分的题"],
  "tab.errors": ["Errors", "出错的题"],
  "tab.all": ["All", "全部"],
  find: ["Find by id or category", "按编号或分类查找"],
  more: ["Show more", "显示更多"],
  nothing: ["No samples here.", "这里没有样本。"],
  noSamples: ["This run stored no samples.", "该运行没有保存样本。"],
  lacksSample: ["This run has no such sample.", "该运行没有这个样本。"],
  prompt: ["Prompt", "提示词"],
  choices: ["Choices", "选项"],
  contexts: ["Contexts", "参考段落"],
  expected: ["Reference", "参考答案"],
  answer: ["Answer", "回答"],
  reasoning: ["The model's reasoning", "模型的推理过程"],
  extracted: ["Extracted", "提取结果"],
  trace: ["Trace", "调用轨迹"],
  log: ["Check's output", "检查输出"],
  truncated: ["truncated", "被截断"],
  repeat: ["Repeat {0}", "第 {0} 次"],
  judgments: ["The judge's reasoning", "裁判的理由"],
});

const LISTED_AT_ONCE = 100;

function samplesPanel(column, own, base, comparison) {
  const { problems } = own.detail;
  if (!problems.length) return panel("samples", t("samples"), null, notice(t("noSamples")));
  const sides = [base, own].filter((side) => side?.detail?.problems.length).map((side) => sampleReader(column, side));
  const tabs = tabsOf(problems, comparison, column.metric.direction, own.score.ratio, (id) =>
    Math.abs(sides.at(-1).scoreOf(id) - sides[0].scoreOf(id)),
  );
  const [strip, list, pane] = [h("div.tabs"), h("div.problems", { onkeydown: moveInList }), h("div.pane")];
  const search = h("input", { type: "search", placeholder: t("find"), "aria-label": t("find"), oninput: () => show() });
  let tab = tabs.has(view.get("tab")) ? view.get("tab") : [...tabs].find(([, its]) => its.length)[0];

  function show(most = LISTED_AT_ONCE, wanted = view.get("sample")) {
    const text = search.value.trim().toLowerCase();
    const found = tabs.get(tab).filter(([id, category]) => `${id} ${category ?? ""}`.toLowerCase().includes(text));
    const chosen = Math.max(
      0,
      found.findIndex(([id]) => id === wanted),
    );
    const listed = found.slice(0, Math.max(most, chosen + 1));
    const buttons = listed.map(([id, category]) =>
      h(
        "button",
        {
          tabindex: -1,
          "data-key": `problem/${id}`,
          onclick: ({ currentTarget }) => (go({ tab, sample: id }), choose(currentTarget, id)),
        },
        h("span.who", {}, h("span.title", {}, id), category && h("span.hint", {}, category)),
        h("span.number", {}, sides.map((side) => side.summary(id)).join(" → ")),
      ),
    );
    const more = () => (
      show(listed.length + 5 * LISTED_AT_ONCE, found[listed.length][0]),
      list.children[listed.length].focus()
    );
    redraw(
      strip,
      [...tabs].map(([name, its]) => tabButton(name, its.length)),
    );
    redraw(list, buttons, found.length > listed.length && h("button.link", { onclick: more }, t("more")));
    found.length ? choose(buttons[chosen], found[chosen][0]) : put(pane, notice(t("nothing")));
  }

  const tabButton = (name, size) =>
    h(
      "button",
      {
        "aria-pressed": String(name === tab),
        "data-key": `tab/${name}`,
        onclick: () => ((tab = name), go({ tab, sample: null }), show()),
      },
      t(`tab.${name}`),
      h("span.number", {}, count(size)),
    );

  async function choose(button, id) {
    list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    makeTabStop(list, button);
    const content = await Promise.all(sides.map((side) => side.read(id))).then(
      (repeats) => problemView(id, sides, repeats),
      (error) => notice(error.message, "bad"),
    );
    if (!button.isConnected || !button.hasAttribute("aria-current")) return;
    put(pane, content);
    list.scrollTop = Math.min(
      button.offsetTop,
      Math.max(list.scrollTop, button.offsetTop + button.offsetHeight - list.clientHeight),
    );
    // Solved examples come first, and the question last.
    pane.querySelectorAll(".prompt").forEach((each) => (each.scrollTop = each.scrollHeight));
  }

  show();
  return panel("samples", t("samples"), null, h("div.tools", {}, strip, search), h("div.browser", {}, list, pane));
}

// Of the problems that changed, those that moved furthest come first.
function tabsOf(problems, comparison, direction, ratio, distance) {
  const among = (ids, wanted = new Set(ids)) =>
    problems.filter(([id]) => wanted.has(id)).sort(([one], [other]) => distance(other) - distance(one));
  const tabs = new Map();
  if (comparison?.metrics.find((each) => each.name === comparison.focus)?.delta.pairs) {
    tabs.set(direction === "neutral" ? "down" : "worse", among(comparison.regressed));
    tabs.set(direction === "neutral" ? "up" : "better", among(comparison.improved));
  }
  if (ratio && direction !== "neutral") {
    tabs.set(
      "missed",
      problems.filter(([, , score]) => score != null && score !== (direction === "lower" ? 0 : 1)),
    );
  }
  const errors = problems.filter(([, , , errored]) => errored);
  if (errors.length) tabs.set("errors", errors);
  return tabs.set("all", problems);
}

// Fetches only the page of samples that holds a problem.
function sampleReader(column, side) {
  const { problems, pageSize } = side.detail;
  const places = new Map(problems.map(([id], index) => [id, index]));
  let kept = {};
  return {
    ...side,
    scoreOf: (id) => problems[places.get(id)]?.[2],
    summary(id) {
      const [, , score, errored] = problems[places.get(id)] ?? [];
      return score != null ? figure(score) : errored ? t("error") : "–";
    },
    async read(id) {
      if (!places.has(id)) return [];
      const route = `${resultRoute(column, side.score)}/samples/${Math.floor(places.get(id) / pageSize)}`;
      if (kept.route !== route) kept = { route, page: await load(route) };
      return kept.page.samples.filter((sample) => sample.id === id);
    },
  };
}

function moveInList(event) {
  const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
  if (next.dataset.key) next.click();
}

const field = (name, ...content) => h("div.field", {}, h("h5", {}, t(name)), content);
const passage = (text, kind = "") => h(`div.passage.${kind}`, { dir: "auto" }, text);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const messageList = (messages) =>
  messages.map(({ role, content, ...rest }) =>
    h(
      "div.message",
      {},
      h("span.role", {}, asText(role)),
      h(
        "span",
        {},
        [content, Object.keys(rest).length ? rest : null]
          .filter((each) => each != null)
          .map(asText)
          .join("\n"),
      ),
    ),
  );

// What was asked. Each part is shown once if the runs agree on it, and otherwise on each side.
const QUESTION = {
  prompt: (prompt) => field("prompt", passage(typeof prompt === "string" ? prompt : messageList(prompt), "prompt")),
  contexts: (contexts) =>
    field(
      "contexts",
      h(
        "ol",
        {},
        contexts.map((each) => h("li", {}, passage(each))),
      ),
    ),
  choices: (choices) =>
    field(
      "choices",
      h(
        "ol",
        { start: 0 },
        choices.map((each) => h("li", {}, passage(each))),
      ),
    ),
  target: (target) => field("expected", passage(target)),
};

function problemView(id, sides, repeats) {
  const firsts = repeats.map((its) => its[0]).filter(Boolean);
  const agreed = (part) => new Set(firsts.map((sample) => JSON.stringify(sample[part]))).size === 1;
  const question = (sample, shared) =>
    Object.entries(QUESTION).map(
      ([part, show]) => sample?.[part]?.length > 0 && agreed(part) === shared && show(sample[part]),
    );
  const answers = sides.map((side, index) =>
    h(
      `article.answer.${index === sides.length - 1 ? "own" : "other"}`,
      {},
      h(
        "header",
        {},
        h(
          "span.who",
          {},
          h("span.title", {}, side.row.name),
          side.score.run !== side.row.name && h("span.hint", {}, side.score.run),
        ),
        h("span.value", {}, side.summary(id)),
      ),
      question(repeats[index][0], false),
      repeats[index].length
        ? repeats[index].map((sample) => answerView(sample, repeats[index].length > 1))
        : notice(t("lacksSample")),
    ),
  );
  return [h("h4", {}, id), question(firsts[0], true), h("div.sides", {}, answers)];
}

function answerView(sample, numbered) {
  const scores = Object.entries(sample.scores);
  const folded = (name, content) => h("details.field", {}, h("summary", {}, t(name)), passage(content));
  const flags = [
    numbered && h("span.pill.accent", {}, t("repeat", sample.repeat + 1)),
    (numbered || scores.length > 1) && scores.map(([key, value]) => h("span.pill", {}, `${key} ${figure(value)}`)),
    [sample.failure, sample.truncated && t("truncated")].filter(Boolean).map((text) => h("span.pill.worse", {}, text)),
  ];
  return [
    h("div.flags", {}, flags),
    sample.error && h("p.notice.bad", {}, `${sample.error.reason}: ${sample.error.message}`),
    sample.reasoning && folded("reasoning", sample.reasoning),
    sample.trace && field("trace", passage(messageList(sample.trace))),
    sample.answer != null && field("answer", passage(sample.answer)),
    sample.extracted &&
      field(
        "extracted",
        passage(
          Object.entries(sample.extracted)
            .map((each) => each.join(": "))
            .join("\n"),
        ),
      ),
    sample.log && field("log", passage(sample.log)),
    sample.judgments?.length > 0 && field("judgments", sample.judgments.map(judgmentView)),
  ];
}

const judgmentView = (judgment) =>
  h(
    "div.judgment",
    {},
    h(
      "div.flags",
      {},
      h("span.pill.accent", {}, judgment.verdict),
      h("span.hint", {}, `${judgment.metric} · ${judgment.judge}`),
    ),
    judgment.subject && h("p.prose.subject", { dir: "auto" }, judgment.subject),
    judgment.reasoning && h("p.prose", { dir: "auto" }, judgment.reasoning),
    judgment.evidence && h("blockquote.prose", { dir: "auto" }, judgment.evidence),
  );
