// One run's samples, from the server or from a report. Only the page that holds a problem is read.
function sampleReader(column, side) {
  const { problems, pageSize } = side.detail;
  const route = resultRoute(column, side.score);
  const places = new Map(problems.map(([id], index) => [id, index]));
  const pageAt = async (number) => (await load(`${route}/samples/${number}`)).samples;
  let kept = {};
  let held;
  let texts;

  // A report may have the text of only some problems. This gives the page of each.
  const heldPages = () =>
    (held ??= load(`${route}/held`).then(
      ({ pages }) => new Map(pages.flatMap((ids, number) => ids.map((id) => [id, number]))),
    ));

  async function heldTexts() {
    const found = new Map(problems.map(([id, category]) => [id, searchedText([id, category])]));
    for (const number of new Set((await heldPages()).values()))
      for (const sample of await pageAt(number))
        found.set(sample.id, `${found.get(sample.id)}\n${searchedText(sample)}`);
    return [...found];
  }

  return {
    ...side,
    route,
    places,
    heldCount: async () => (settings.served ? problems.length : (await heldPages()).size),
    scoreOf: (id) => problems[places.get(id)]?.[2],
    summary(id) {
      const [, , score, errored] = problems[places.get(id)] ?? [];
      return score != null ? figure(score) : errored ? t("error") : "–";
    },
    // The problem's repeats, or null if a report left them out.
    async read(id) {
      if (!places.has(id)) return [];
      const number = settings.served ? Math.floor(places.get(id) / pageSize) : (await heldPages()).get(id);
      if (number == null) return null;
      const samples = kept.number === number ? kept.samples : await pageAt(number);
      kept = { number, samples };
      return samples.filter((sample) => sample.id === id);
    },
    // The ids of the problems that have every term.
    async search(query) {
      if (settings.served)
        return (await load(`${route}/search?q=${escapePart(query.toWellFormed())}`)).places.map(
          (at) => problems[at][0],
        );
      const terms = searchTerms(query);
      return (await (texts ??= heldTexts()))
        .filter(([, text]) => terms.every((term) => text.includes(term)))
        .map(([id]) => id);
    },
    image: (name) => load(routeOf("images", name) + (settings.served ? `?run=${escapePart(side.score.uid)}` : "")),
  };
}

// These three follow results/search.py.
const NOT_WORDS = new Set([
  "role",
  "type",
  "image_url",
  "tools",
  "metric",
  "judge",
  "promptHash",
  "rowDigest",
  "finishReason",
]);
const foldedForSearch = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ").trim();

const searchTerms = (query) =>
  foldedForSearch(query)
    .split(/["“”]/)
    .flatMap((part, index) => (index % 2 ? part.trim() : part.split(" ")))
    .filter(Boolean);

function searchedText(value) {
  if (typeof value === "string") return foldedForSearch(value);
  const entries = Object.entries(typeof value === "object" ? (value ?? {}) : {});
  return entries.flatMap(([key, each]) => (NOT_WORDS.has(key) ? [] : searchedText(each))).join("\n");
}
