// One problem, with each run's answer side by side.
addTexts({
  lacksSample: ["This run has no such sample.", "该运行没有这个样本。"],
  textLeftOut: [
    "This file has the score of this sample, but not its text. `evalplane ui` shows it.",
    "本文件含有该样本的分数，但不含其文本。可用 `evalplane ui` 查看。",
  ],
  prompt: ["Prompt", "提示词"],
  choices: ["Choices", "选项"],
  contexts: ["Contexts", "参考段落"],
  expected: ["Reference", "参考答案"],
  answer: ["Answer", "回答"],
  noAnswerText: ["The answer has no text.", "回答没有文本。"],
  reasoning: ["The model's reasoning", "模型的推理过程"],
  extracted: ["Extracted", "提取结果"],
  episode: ["Episode", "交互过程"],
  offeredTools: ["Tools that were offered: {0}", "可用的工具：{0} 个"],
  limitReached: ["ended by the limit on {0}", "因 {0} 达到上限而结束"],
  checkOutput: ["Check's output", "检查输出"],
  rowColumns: ["The row's other columns", "该行的其他列"],
  truncated: ["truncated", "被截断"],
  repeat: ["Repeat {0}", "第 {0} 次"],
  judgments: ["The judge's reasoning", "裁判的理由"],
  tooUnlike: ["The answers are too long and too unlike to be highlighted.", "两个回答过长且差异过大，未作高亮。"],
});

const sampleField = (name, ...content) => h("div.field", {}, h("h5", {}, t(name)), content);
const passageList = (texts, start) =>
  h(
    "ol.passages",
    { start },
    texts.map((each) => h("li", {}, richPassage(each))),
  );

// What was asked. Each part is shown once if the runs agree on it, and otherwise on each side.
const QUESTION = {
  prompt: (prompt, side) =>
    sampleField(
      "prompt",
      typeof prompt === "string" ? richPassage(prompt, "prompt") : h("div.prompt", {}, transcript(prompt, side)),
    ),
  contexts: (contexts) => sampleField("contexts", passageList(contexts, 1)),
  choices: (choices) => sampleField("choices", passageList(choices, 0)),
  target: (target) => sampleField("expected", referencePassage(target)),
  tools: (tools) => foldedField(t("offeredTools", tools.length), plainPassage(valueText(tools))),
  columns: (columns) => foldedField(t("rowColumns"), plainPassage(valueText(columns))),
};

// `repeats` has each side's samples. `labelBar` gives the controls for one of the last side's.
function problemView(id, sides, repeats, labelBar) {
  const firsts = repeats.map((its) => its?.[0]);
  const agreed = (part) => new Set(firsts.filter(Boolean).map((sample) => JSON.stringify(sample[part]))).size === 1;
  const question = (index, shared) =>
    Object.entries(QUESTION).map(([part, show]) => {
      const value = firsts[index]?.[part];
      return (
        value && (value.length ?? Object.keys(value).length) > 0 && agreed(part) === shared && show(value, sides[index])
      );
    });
  const answers = sides.map((side, index) => {
    const [its, isOwn] = [repeats[index], index === sides.length - 1];
    return h(
      `article.answer.${isOwn ? "own" : "other"}`,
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
      question(index, false),
      its?.length
        ? its.map((sample) => [answerView(sample, side, its.length > 1), isOwn && labelBar?.(sample)])
        : notice(t(its ? "lacksSample" : "textLeftOut")),
    );
  });
  const isCompared = answers.length === 2 && !view.has("nodiff");
  const [before = [], after = []] = isCompared ? answers.map((each) => [...each.querySelectorAll(".final")]) : [];
  const failed = after.filter((each, index) => before[index] && !highlightDifferences(before[index], each));
  return [
    h("h4", {}, id),
    question(firsts.findIndex(Boolean), true),
    h("div.sides", {}, answers),
    failed.length > 0 && notice(t("tooUnlike")),
  ];
}

function answerView(sample, side, numbered) {
  const scores = Object.entries(sample.scores);
  const troubles = [
    sample.failure,
    sample.truncated && t("truncated"),
    sample.limitReached && t("limitReached", sample.limitReached),
  ];
  const episode = sample.trace ? episodeOf(sample) : [];
  const extracted = Object.entries(sample.extracted ?? {}).map((each) => each.join(": "));
  return [
    h(
      "div.flags",
      {},
      numbered && h("span.pill.accent", {}, t("repeat", sample.repeat + 1)),
      (numbered || scores.length > 1) && scores.map(([key, value]) => h("span.pill", {}, `${key} ${figure(value)}`)),
      troubles.filter(Boolean).map((text) => h("span.pill.worse", {}, text)),
    ),
    sample.error && h("p.notice.bad", {}, `${sample.error.reason}: ${sample.error.message}`),
    episode.length > 0 && sampleField("episode", transcript(episode, side)),
    sample.reasoning && reasoningField(sample.reasoning),
    sample.answer != null &&
      sampleField("answer", sample.answer.trim() ? richPassage(sample.answer, "final") : notice(t("noAnswerText"))),
    extracted.length > 0 && sampleField("extracted", plainPassage(extracted.join("\n"))),
    sample.log && sampleField("checkOutput", plainPassage(sample.log)),
    sample.judgments?.length > 0 && sampleField("judgments", sample.judgments.map(judgmentView)),
  ].filter(Boolean);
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
