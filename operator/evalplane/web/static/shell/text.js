// The page's own words, in English and Chinese. {0}, {1} and so on stand for values. Each view adds its own.
const TEXT = {};

function addTexts(texts) {
  for (const [key, pair] of Object.entries(texts)) {
    if (TEXT[key] && String(TEXT[key]) !== String(pair)) console.error(`Two texts have the key ${key}.`);
    TEXT[key] = pair;
  }
}

addTexts({
  title: ["Evaluation matrix", "评测矩阵"],
  written: ["Written: {0}", "生成于：{0}"],
  baseline: ["Baseline", "基线"],
  none: ["None", "无"],
  namespaces: ["Signed in as {0}. Choose another namespace", "已登录为 {0}。选择其他命名空间"],
  otherLanguage: ["中文", "English"],
  theme: ["Switch between light and dark", "切换浅色或深色"],
  model: ["Model", "模型"],
  unreachable: [
    "The server does not answer. Is `evalplane ui` still running?",
    "服务器没有响应。`evalplane ui` 还在运行吗？",
  ],
  stale: ["The scores may be out of date. {0}", "分数可能已过时。{0}"],
  loading: ["Loading…", "加载中…"],
  close: ["Close", "关闭"],
  better: ["better", "变好"],
  worse: ["worse", "变差"],
  moved: ["moved", "有变化"],
  "is.better": ["Significantly better", "显著变好"],
  "is.worse": ["Significantly worse", "显著变差"],
  "is.moved": ["Significantly different", "差异显著"],
  "is.same": ["No significant change", "无显著变化"],
  "is.untested": ["Not tested, for lack of intervals", "缺少置信区间，未作检验"],
  "test.paired": ["paired test", "配对检验"],
  "test.unpaired": ["unpaired test", "非配对检验"],
  "test.none": ["totals only", "仅比较总分"],
  against: ["against {0}", "对比 {0}"],
  "mark.external": ["external", "外部分数"],
  "mark.limited": ["limited", "限量"],
  "mark.sampled": ["a random sample", "随机抽样"],
  "mark.judge-based": ["judge-based", "由裁判评分"],
  "mark.other-version": ["another version", "其他版本"],
  "mark.errors": ["has errors", "含错误"],
  "mark.truncated": ["has truncated answers", "含被截断的回答"],
  "mark.doubtful": ["decided by truncated, empty or unparsed answers", "分数取决于被截断、为空或无法解析的回答"],
  "mark.partial": ["stopped early", "提前停止"],
  "mark.skipped": ["skipped", "已跳过"],
  limit: ["limit {0}", "限量 {0}"],
  sample: ["sample {0}", "抽样 {0}"],
  truncatedCount: ["truncated: {0}", "被截断 {0} 个"],
  errorCount: ["errors: {0}", "错误 {0} 个"],
  held: ["samples in this file", "本文件含样本"],
  "direction.higher": ["higher is better", "越高越好"],
  "direction.lower": ["lower is better", "越低越好"],
  "direction.neutral": ["neither way is better", "无优劣之分"],
  series: ["Series", "训练系列"],
  step: ["step {0}", "第 {0} 步"],
  judge: ["Judge", "裁判"],
  benchmark: ["Benchmark", "基准"],
  interval: ["95% interval", "95% 置信区间"],
  span: ["{0} to {1}", "{0} 至 {1}"],
  run: ["Run", "运行"],
  time: ["Time", "时间"],
  version: ["Version", "版本"],
  score: ["Score", "分数"],
  change: ["Change", "变化"],
  minimum: ["Minimum", "底线"],
  target: ["Target", "目标"],
  missed: ["not met", "未达到"],
  metric: ["Metric", "指标"],
  samples: ["Samples", "样本"],
  error: ["error", "错误"],
  views: ["Views", "视图"],
  notInFile: ["This file does not hold that.", "本文件不含此内容。"],
});

const language = () => (/^zh/i.test(view.get("lang") ?? settings.language ?? navigator.language) ? "zh" : "en");
const t = (key, ...values) => TEXT[key][language() === "zh" ? 1 : 0].replace(/\{(\d)\}/g, (_, index) => values[index]);
const translated = (texts) => texts[language()] ?? texts.en ?? "";
const count = (number) => number.toLocaleString("en");
const moment = (time, style = { dateStyle: "medium", timeStyle: "short" }) =>
  time ? new Date(time).toLocaleString(language(), style) : "";
