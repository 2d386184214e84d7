// The samples of an opened result: lists of problems, narrowed by slice and by search, beside the chosen one.
addTexts({
  "tab.worse": ["Got worse", "变差的题"],
  "tab.better": ["Got better", "变好的题"],
  "tab.down": ["Went down", "下降的题"],
  "tab.up": ["Went up", "上升的题"],
  "tab.missed": ["Missed", "失分的题"],
  "tab.truncated": ["Truncated", "被截断"],
  "tab.empty": ["Empty", "空回答"],
  "tab.unparsed": ["Unparsed", "无法解析"],
  "tab.errors": ["Errors", "出错的题"],
  "tab.labelled": ["Labelled", "已标注"],
  "tab.all": ["All", "全部"],
  find: ["Search questions and answers", "搜索问题和回答"],
  more: ["Show more", "显示更多"],
  nothing: ["No samples here.", "这里没有样本。"],
  noSamples: ["This run stored no samples.", "该运行没有保存样本。"],
  noSuchSample: ["These results have no sample {0}.", "这些结果中没有样本 {0}。"],
  sampleSlice: ["Slice", "分类切片"],
  everySlice: ["All slices", "全部切片"],
  showDifferences: ["Differences", "高亮差异"],
  showPlain: ["Plain text", "纯文本"],
  keysToMove: ["`j` `k` next and previous", "`j` `k` 下一题、上一题"],
  keysToLabel: ["`1` `2` … label · `n` note", "`1` `2` … 标注 · `n` 备注"],
  partlyHeld: [
    "To stay small, this file has the text of {0} of the {1} problems of {2}: first those that changed or went wrong. " +
      "It has the scores of all, and a search reads only the ids and slices of the rest. `evalplane ui` shows everything.",
    "为控制大小，本文件只含 {2} 的 {1} 道题中 {0} 道的文本，有变化或出错的题优先。" +
      "所有题的分数都在，其余题目只能按编号和切片搜索。`evalplane ui` 可查看全部内容。",
  ],
  labelsUnread: ["The labels cannot be read. {0}", "无法读取标注。{0}"],
});

const LISTED_AT_ONCE = 100;
const SEARCH_DELAY_MILLISECONDS = 200;
const FLAW_LISTS = ["truncated", "empty", "unparsed"];

// Draws the open panel again, after its keys in the address have changed.
let showSamples = async () => {};

function samplesPanel(column, own, base, comparison) {
  const { problems } = own.detail;
  if (!problems.length) return panel("samples", t("samples"), null, notice(t("noSamples")));
  const sides = [base, own].filter((side) => side?.detail?.problems.length).map((side) => sampleReader(column, side));
  const lists = problemLists(column, sides, comparison);
  const flaws = FLAW_LISTS.filter((name) => lists.has(name)).map((name) => [name, new Set(lists.get(name))]);
  const [strip, list, pane] = [h("div.tabs"), h("div.problems"), h("div.pane")];
  const [remarks, troubles] = [h("div.remarks"), h("div.remarks", { role: "alert" })];
  const complain = (text) => troubles.append(notice(text, "bad"));
  const current = () => list.querySelector("[aria-current]");
  let labeller;
  let searched = { query: "", ids: null };
  let [found, tab, turn, typing] = [[], null, 0, null];
  // Keys that label wait for this, so that they never land on the sample before.
  let showing = Promise.resolve();

  const search = h("input", {
    type: "search",
    maxlength: 500,
    placeholder: t("find"),
    "aria-label": t("find"),
    oninput() {
      clearTimeout(typing);
      // A new search looks everywhere, and the other lists count what they have of it.
      const changes = { search: search.value.trim() ? search.value : null, sample: null };
      pin(view.has("search") ? changes : { ...changes, tab: "all" });
      typing = setTimeout(show, SEARCH_DELAY_MILLISECONDS);
    },
    onkeydown: (event) =>
      event.key === "Enter" && !event.isComposing && (event.preventDefault(), show().then(() => current()?.focus())),
  });
  const categories = [...new Set(problems.map(([, category]) => category))].filter(Boolean).sort();
  const slice = h(
    "select",
    { "aria-label": t("sampleSlice"), onchange: () => change({ category: slice.value || null, sample: null }) },
    h("option", { value: "" }, t("everySlice")),
    categories.map((each) => h("option", { value: each }, each)),
  );
  const change = (keys) => (pin(keys), show());
  const toggle = (text, key, whenSet) =>
    h(
      "label.toggle",
      {},
      h("input", {
        type: "checkbox",
        checked: view.has(key) === whenSet,
        onchange: ({ target }) => change({ [key]: target.checked === whenSet ? "" : null }),
      }),
      t(text),
    );

  async function matching(query) {
    if (query === searched.query) return searched;
    return { query, ids: query ? new Set((await Promise.all(sides.map((side) => side.search(query)))).flat()) : null };
  }

  // Every list, with only what the slice and the search let through.
  function narrowed() {
    const labelled = labeller?.ids();
    const every = [...lists];
    if (labelled?.size) every.splice(-1, 0, ["labelled", problems.filter(([id]) => labelled.has(id))]);
    const passes = ([id, category]) => (!slice.value || category === slice.value) && (searched.ids?.has(id) ?? true);
    return new Map(every.map(([name, its]) => [name, its.filter(passes)]));
  }

  const showTabs = (tabs = narrowed()) =>
    redraw(
      strip,
      [...tabs].map(([name, its]) =>
        h(
          "button",
          {
            "aria-pressed": String(name === tab),
            "data-key": `tab/${name}`,
            onclick: () => change({ tab: name, sample: null }),
          },
          t(`tab.${name}`),
          h("span.number", {}, count(its.length)),
        ),
      ),
    );

  async function show() {
    clearTimeout(typing);
    const mine = ++turn;
    const [query, category, wanted] = ["search", "category", "sample"].map((key) => view.get(key) ?? "");
    if (search.value.trim() !== query.trim()) search.value = query;
    slice.value =
      categories.find((each) => each === category) ??
      categories.find((each) => sliceKey(each) === sliceKey(category)) ??
      "";
    list.ariaBusy = "true";
    const matched = await ready.then(() => matching(query.trim())).catch((error) => error);
    if (mine !== turn) return;
    list.ariaBusy = null;
    pane.inert = false;
    if (matched instanceof Error) return (put(list), put(pane, notice(matched.message, "bad")));
    searched = matched;
    const tabs = narrowed();
    const fits = (name) => tabs.has(name) && (!wanted || tabs.get(name).some(([id]) => id === wanted));
    const filled = [...tabs.keys()].filter((name) => tabs.get(name).length);
    tab = [view.get("tab"), query && "all", ...filled].find(fits) ?? "all";
    found = tabs.get(tab);
    showTabs(tabs);
    const place = wanted ? found.findIndex(([id]) => id === wanted) : 0;
    showList(place, Math.max(0, place - (place % LISTED_AT_ONCE)));
    if (!found[place]) put(pane, wanted ? notice(t("noSuchSample", wanted), "bad") : notice(t("nothing")));
  }

  // A link may name a problem far down a long list, so the list can grow at either end.
  function showList(place, from, to = from + LISTED_AT_ONCE) {
    const more = (next, ...range) =>
      h(
        "button.link",
        { onclick: () => (pin({ tab, sample: found[next][0] }), showList(next, ...range), current().focus()) },
        t("more"),
      );
    const buttons = found.slice(from, to).map(problemButton);
    redraw(
      list,
      from > 0 && more(from - 1, Math.max(0, from - LISTED_AT_ONCE), to),
      buttons,
      to < found.length && more(to, from, to + LISTED_AT_ONCE),
    );
    if (found[place]) choose(buttons[place - from], found[place][0]);
    else buttons[0]?.setAttribute("tabindex", 0);
  }

  function problemButton(problem) {
    const [id, category] = problem;
    const cut = id.lastIndexOf("/") + 1;
    return h(
      "button",
      {
        tabindex: -1,
        "data-key": `problem/${id}`,
        onclick: ({ currentTarget }) => (pin({ tab, sample: id }), choose(currentTarget, id)),
      },
      h(
        "span.problem",
        {},
        h(
          "span.id",
          {},
          id
            .slice(0, cut)
            .split(/(?<=\/)/)
            .map((part) => [part, h("wbr")]),
          h("span.title", {}, id.slice(cut)),
        ),
        h(
          "span.flags",
          {},
          category && h("span.hint", {}, category),
          flaws.map(([name, its]) => its.has(problem) && h("span.pill.worse", {}, t(`tab.${name}`))),
          h("span.flags.labels", {}, labelPills(id)),
        ),
      ),
      h("span.number", {}, sides.map((side) => side.summary(id)).join(" → ")),
    );
  }

  const labelPills = (id) =>
    [...new Set(labeller?.of(id).map(verdictName))].map((name) => h("span.pill.accent", {}, name));

  function choose(button, id) {
    current()?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    makeTabStop(list, button);
    pane.inert = true;
    showing = Promise.all(sides.map((side) => side.read(id)))
      .then((repeats) => problemView(id, sides, repeats, labeller?.bar))
      .catch((error) => notice(error.message, "bad"))
      .then((content) => {
        if (button !== current()) return;
        put(pane, content).inert = false;
        list.scrollTop = Math.min(
          button.offsetTop,
          Math.max(list.scrollTop, button.offsetTop + button.offsetHeight - list.clientHeight),
        );
        settlePassages(pane, searchTerms(searched.query));
      });
  }

  function onKey(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input:not([type=checkbox]), select")) return;
    const step = { j: 1, k: -1, ...(list.contains(target) && { ArrowDown: 1, ArrowUp: -1 }) }[key];
    if (step) {
      const next = current()?.[step > 0 ? "nextElementSibling" : "previousElementSibling"];
      next?.focus({ preventScroll: true });
      next?.click();
    } else if (labeller && /^[1-9n]$/.test(key) && !event.repeat) {
      const [chosen, bar] = [current(), target.closest(".labeller")];
      showing.then(() => {
        const control = (bar ?? pane.querySelector(".labeller"))?.querySelector(`[aria-keyshortcuts="${key}"]`);
        if (chosen === current()) key === "n" ? control?.focus() : control?.click();
      });
    } else return;
    event.preventDefault();
  }

  function onLabelled() {
    showTabs();
    for (const button of list.querySelectorAll("[data-key]"))
      put(button.querySelector(".labels"), labelPills(button.dataset.key.slice("problem/".length)));
  }

  async function prepare() {
    if (settings.served) {
      const events = {
        onChange: onLabelled,
        onTrouble: complain,
        leave: () => current()?.focus({ preventScroll: true }),
      };
      labeller = await sampleLabeller(sides.at(-1), events).catch((error) =>
        complain(t("labelsUnread", error.message)),
      );
    }
    for (const side of sides) {
      const [held, total] = [await side.heldCount(), side.detail.problems.length];
      if (held < total) put(remarks, notice(t("partlyHeld", count(held), count(total), side.score.run), "warning"));
    }
  }

  const ready = prepare();
  pane.addEventListener("toggle", () => makeScrollersReachable(pane), true);
  showSamples = show;
  show();
  const keys = [t("keysToMove"), settings.served && t("keysToLabel")].filter(Boolean).join(" · ");
  const section = panel(
    "samples",
    t("samples"),
    translated(column.metric.label),
    remarks,
    h("div.tools", {}, strip, h("div.filters", {}, categories.length > 0 && slice, search)),
    h(
      "div.tools.reading",
      {},
      h("span.hint.shortcuts", {}, withCode(keys)),
      h(
        "div.filters",
        {},
        sides.length > 1 && toggle("showDifferences", "nodiff", false),
        toggle("showPlain", "plain", true),
      ),
    ),
    troubles,
    h("div.browser", {}, list, pane),
  );
  section.addEventListener("keydown", onKey);
  return section;
}

function showSlice(category) {
  pin({ category, sample: null });
  showSamples().then(toSamples);
}

// A gate may spell a category otherwise than its samples do.
const sliceKey = (name) => foldedForSearch(name).replace(/[.。]+$/, "");

// Of the problems that changed, those that moved furthest come first.
function problemLists(column, sides, comparison) {
  const [own, lists] = [sides.at(-1), new Map()];
  const { problems } = own.detail;
  const among = (ids) =>
    ids
      .filter((id) => own.places.has(id))
      .map((id) => [own.places.get(id), Math.abs(own.scoreOf(id) - sides[0].scoreOf(id)) || 0])
      .sort(([one, near], [other, far]) => far - near || one - other)
      .map(([place]) => problems[place]);
  if (comparison?.metrics.find((each) => each.name === comparison.focus)?.delta.pairs) {
    const isNeutral = column.metric.direction === "neutral";
    lists.set(isNeutral ? "down" : "worse", among(comparison.regressed));
    lists.set(isNeutral ? "up" : "better", among(comparison.improved));
  }
  for (const [name, places] of Object.entries(own.detail.lists))
    lists.set(
      name,
      places.map((place) => problems[place]),
    );
  return lists.set("all", problems);
}

function settlePassages(pane, terms) {
  // Solved examples come first, and the question last.
  pane.querySelectorAll(".prompt").forEach((each) => (each.scrollTop = each.scrollHeight));
  pane.querySelectorAll(".passage, .prose").forEach((each) => highlightTerms(each, terms));
  for (const match of [...pane.querySelectorAll("mark")].reverse()) {
    match.closest("details")?.setAttribute("open", "");
    const box = match.closest(".prompt") ?? match.closest(".passage");
    if (box)
      box.scrollTop += match.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2;
  }
  makeScrollersReachable(pane);
}

function makeScrollersReachable(pane) {
  for (const each of pane.querySelectorAll(".passage, .prompt"))
    if (each.scrollHeight > each.clientHeight || each.scrollWidth > each.clientWidth) each.tabIndex = 0;
}
