// Data comes from the server, or from the report's own blocks, under the same routes.
const blocks = new Map([...document.querySelectorAll("script[data-route]")].map((each) => [each.dataset.route, each]));
const settings = JSON.parse(blocks.get("settings").textContent);

// Each part is escaped as Route.filled escapes it, so that a name may hold any character.
const escapePart = (part) =>
  encodeURIComponent(part).replace(/[!'()*]/g, (each) => `%${each.charCodeAt(0).toString(16).toUpperCase()}`);
const routeOf = (...parts) => parts.map(escapePart).join("/");
const holds = (route) => settings.served || blocks.has(route);
const resultRoute = (column, score) => routeOf("results", column.name, score.uid);
const inReport = (column, score) => blocks.has(resultRoute(column, score));

async function loadText(route, options) {
  if (settings.served) {
    const reply = await fetch(`api/${route}`, options).catch(() => Promise.reject(new Error(t("unreachable"))));
    if (!reply.ok) throw new Error(await reply.text());
    return reply.text();
  }
  const block = blocks.get(route);
  if (!block) throw new Error(t("notInFile"));
  if (block.type === "application/json") return block.textContent;
  const bytes = Uint8Array.from(atob(block.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

const load = async (route, options) => JSON.parse(await loadText(route, options));
