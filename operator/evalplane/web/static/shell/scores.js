// Printing scores and their changes. What is significant comes with the data.
const SIGNS = { better: "▲△", worse: "▼▽", moved: "◆◇" };
const LETTERS = {
  external: "E",
  limited: "L",
  sampled: "S",
  "judge-based": "J",
  "other-version": "V",
  errors: "!",
  truncated: "T",
  doubtful: "?",
};

const scoresOf = (cell) => (cell ? [cell, ...cell.history.toReversed()] : []);
const subsetOf = ({ limit, sample }) => (limit ? t("limit", limit) : sample ? t("sample", sample) : null);
const comparable = (one, other) =>
  one.value != null &&
  other.value != null &&
  ["version", "limit", "sample"].every((field) => one[field] === other[field]);
const baseFor = (score, baseline, column) =>
  scoresOf(baseline?.cells.get(column.name)).find((each) => comparable(each, score));

const FIGURES = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const figure = (value) => FIGURES.format(Math.abs(value) < 1e-12 ? 0 : value);
// 11.25 rounds to even, as it does in the terminal.
const tenths = (value) => (Math.abs(value % 1) === 0.25 ? value * (1 - 1e-12) : value).toFixed(1);
const bare = (value, ratio) => (ratio ? tenths(100 * value) : figure(value)).replace("-", "−");
const amount = (value, ratio) => bare(value, ratio) + (ratio ? "%" : "");
const intervalOf = ({ low, high }, ratio, print = amount) =>
  low == null ? null : t("span", print(low, ratio), print(high, ratio));

function signed(value, ratio) {
  const size = bare(Math.abs(value), ratio);
  return (/[1-9]/.test(size) ? (value > 0 ? "+" : "−") : "±") + size;
}

const scoreText = (score) => (score.value == null ? t("mark.skipped") : amount(score.value, score.ratio));
const pText = (p) => (p == null ? null : p < 0.001 ? "p < 0.001" : `p = ${p.toPrecision(2)}`);
const verdictText = (change) => t(`is.${change.significant ?? (change.test === "none" ? "untested" : "same")}`);
const signOf = (change) => (change.significant ? SIGNS[change.significant][change.test === "paired" ? 0 : 1] : "");

function markText(score, mark) {
  if (mark === "limited" || mark === "sampled") return subsetOf(score);
  if (mark === "truncated") return t("truncatedCount", count(score.truncated));
  return mark === "errors" ? t("errorCount", count(score.errors)) : t(`mark.${mark}`);
}

const marksOf = (score) =>
  score.marks
    .filter((mark) => LETTERS[mark])
    .map((mark) => h("span.mark", { title: markText(score, mark) }, LETTERS[mark]));

const changeChip = (change, ratio) =>
  h(
    `span.change.${change.significant ?? ""}`,
    { title: changeText(change, ratio) },
    change.significant && h("span.sign", {}, signOf(change)),
    signed(change.value, ratio),
  );

const changeText = (change, ratio) =>
  [verdictText(change), t(`test.${change.test}`), intervalOf(change, ratio, signed), pText(change.pValue)]
    .filter(Boolean)
    .join(" · ");
