// Labelling, on a served page. The server says who gave a label.
addTexts({
  yourLabel: ["Your label", "你的标注"],
  "label.right": ["Right", "正确"],
  "label.wrong": ["Wrong", "错误"],
  rightOrWrong: ["Right or wrong", "对或错"],
  labelScale: ["What to label by", "标注依据"],
  labelCriteria: ["The rubric's criteria", "评分标准"],
  labelNote: ["Note", "备注"],
  labelSaving: ["Saving…", "保存中…"],
  labelSaved: ["Saved as {0}. No score changes.", "已以 {0} 的身份保存，分数不变。"],
  labelRemoved: ["Your label is removed.", "你的标注已删除。"],
  labelNeedsVerdict: ["Choose a verdict to keep the note.", "选择一个判定后，备注才会保存。"],
  labelLost: ["The label of {0} was not saved. {1}", "{0} 的标注未保存。{1}"],
});

const verdictName = ({ rubric, verdict }) => (rubric ? verdict : t(`label.${verdict}`));

// `onChange` is told when the labels have changed, `onTrouble` of a write that failed, and `leave` ends a note.
async function sampleLabeller(side, { onChange, onTrouble, leave }) {
  const route = `${side.route}/labels`;
  const { scales, labels: stored, author } = await load(route);
  const byProblem = Map.groupBy(stored, ({ id }) => id);
  let usual = scales[0];
  // One write at a time, so that the last key pressed is the label that stands.
  let writing = Promise.resolve();

  async function write(choice) {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(choice) };
    const label = await load(route, options);
    const others = (byProblem.get(label.id) ?? []).filter(
      (each) => each.repeat !== label.repeat || each.by !== label.by,
    );
    const its = label.verdict == null ? others : [...others, label];
    its.length ? byProblem.set(label.id, its) : byProblem.delete(label.id);
    onChange();
    return label;
  }

  function bar({ id, repeat, answer, trace }) {
    if (answer == null && !trace) return null;
    const given = () => (byProblem.get(id) ?? []).filter((each) => each.repeat === repeat);
    const saved = () => given().find(({ by }) => by === author);
    let mine = saved();
    let scale = (mine && scales.find(({ rubric }) => rubric === mine.rubric)) ?? usual;
    const [choices, status] = [h("div.flags"), h("p.hint", { role: "status" })];
    const criteria = h("div");

    function save(verdict, rubric) {
      const choice = { id, repeat, verdict, rubric, note: note.value.trim() || null };
      mine = verdict == null ? null : choice;
      paint(t("labelSaving"));
      writing = writing
        .then(() => write(choice))
        .then(
          ({ by }) => paint(verdict == null ? t("labelRemoved") : t("labelSaved", by)),
          (error) => ((mine = saved()), paint(""), onTrouble(t("labelLost", id, error.message))),
        );
    }

    const note = h("input", {
      type: "text",
      maxlength: 4000,
      placeholder: t("labelNote"),
      "aria-label": t("labelNote"),
      "aria-keyshortcuts": "n",
      value: mine?.note,
      onchange: () => (mine ? save(mine.verdict, mine.rubric) : paint(t("labelNeedsVerdict"))),
      onkeydown(event) {
        if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
        event.preventDefault();
        leave();
      },
    });

    const verdictButton = (verdict, index) => {
      const isChosen = mine?.verdict === verdict && mine.rubric === scale.rubric;
      return h(
        "button.verdict-choice",
        {
          "data-key": `verdict/${index}`,
          "aria-pressed": String(isChosen),
          "aria-keyshortcuts": index < 9 && index + 1,
          title: scale.descriptions?.[verdict],
          onclick: () => save(isChosen ? null : verdict, scale.rubric),
        },
        index < 9 && h("kbd", { "aria-hidden": "true" }, index + 1),
        verdictName({ ...scale, verdict }),
      );
    };

    function paint(message) {
      redraw(choices, scale.verdicts.map(verdictButton));
      put(status, message);
    }

    function useScale(chosen) {
      scale = chosen;
      put(criteria, scale.criteria && foldedField(t("labelCriteria"), plainPassage(scale.criteria)));
      paint("");
    }

    useScale(scale);
    const scaleChoice = h(
      "select",
      { "aria-label": t("labelScale"), onchange: ({ target }) => useScale((usual = scales[target.selectedIndex])) },
      scales.map((each) => h("option", { selected: each === scale }, each.rubric ?? t("rightOrWrong"))),
    );
    const others = given().filter(({ by }) => by !== author);
    return h(
      "div.labeller",
      { role: "group", "aria-label": t("yourLabel") },
      h("div.flags", {}, h("h5", {}, t("yourLabel")), scales.length > 1 && scaleChoice),
      criteria,
      choices,
      note,
      status,
      others.map((label) =>
        h(
          "p.flags.given",
          {},
          h("span.pill.accent", {}, verdictName(label)),
          h("span.hint", {}, `${label.by} · ${moment(label.time)}`),
          label.note && h("span.prose", { dir: "auto" }, label.note),
        ),
      ),
    );
  }

  return { bar, of: (id) => byProblem.get(id) ?? [], ids: () => new Set(byProblem.keys()) };
}
