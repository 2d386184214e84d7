// Data comes from the server, or from the report's own blocks. What the reader chose is in the address.
const blocks = new Map([...document.querySelectorAll("script[data-route]")].map((each) => [each.dataset.route, each]));
const settings = JSON.parse(blocks.get("settings").textContent);
let view = new URLSearchParams(location.hash.slice(1));

const holds = (route) => settings.served || blocks.has(route);
const resultRoute = (column, score) => `results/${column.name}/${score.uid}`;
const inReport = (column, score) => blocks.has(resultRoute(column, score));

async function load(route) {
  if (settings.served) {
    const reply = await fetch(`api/${route}`).catch(() => Promise.reject(new Error(t("unreachable"))));
    if (!reply.ok) throw new Error(await reply.text());
    return reply.json();
  }
  const block = blocks.get(route);
  if (block.type === "application/json") return JSON.parse(block.textContent);
  const bytes = Uint8Array.from(atob(block.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// A value of null removes its key. A step is something that the browser's Back undoes.
function go(changes, { step = false } = {}) {
  for (const [key, value] of Object.entries(changes)) value == null ? view.delete(key) : view.set(key, value);
  history[step ? "pushState" : "replaceState"](null, "", `#${view}`);
  draw();
}

function openCell(row, column, run = null) {
  const cell = { model: row?.name, benchmark: column?.name, run, against: null, tab: null, sample: null };
  go(cell, { step: Boolean(row) !== view.has("model") });
}
