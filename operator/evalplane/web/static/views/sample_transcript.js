// Messages as a transcript: who spoke, their images, and each call of a tool with its result.
addTexts({
  "role.system": ["System", "系统"],
  "role.user": ["User", "用户"],
  "role.assistant": ["Model", "模型"],
  "role.tool": ["Tool", "工具"],
  toolCall: ["Calls", "调用"],
  toolResult: ["Result", "结果"],
  noToolResult: ["No result was recorded.", "没有记录到结果。"],
  sampleImage: ["An image of this sample", "该样本的图片"],
  imageElsewhere: ["An image at this address, which is not loaded:", "此地址的图片，未加载："],
});

const INLINE_IMAGE = /^data:image\/(png|jpeg|gif|webp);base64,[\w+/=]+$/;
const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const foldedField = (title, ...content) => h("details.field", {}, h("summary", {}, title), content);
const reasoningField = (text) => foldedField(t("reasoning"), richPassage(valueText(text)));

// Only bytes from the store, or from the sample itself, become an image.
function sampleImage(url, side) {
  const picture = (src) => h("img", { src, alt: t("sampleImage") });
  if (INLINE_IMAGE.test(url)) return h("div.picture", {}, picture(url));
  if (!url.startsWith("sha256:"))
    return h("p.hint.address", {}, t("imageElsewhere"), " ", h("code", {}, url.slice(0, 2000)));
  const holder = h("div.picture");
  side.image(url.slice("sha256:".length)).then(
    ({ name, data }) => put(holder, picture(`data:image/${name.split(".").at(-1)};base64,${data}`)),
    (error) => put(holder, notice(error.message)),
  );
  return holder;
}

// A recorded message may have any shape. What is not known shows as JSON.
function contentViews(content, side, asPassage) {
  return [content ?? []].flat().map((part) => {
    const [text, url] = [part?.text ?? part, part?.image_url?.url ?? part?.image_url];
    if (typeof url === "string") return sampleImage(url, side);
    return typeof text === "string" ? text !== "" && asPassage(text) : plainPassage(valueText(part));
  });
}

function toolCallView(call, result, side) {
  const { name, arguments: given } = call?.function ?? { arguments: call };
  return h(
    "div.call",
    {},
    h("div.flags", {}, h("span.hint", {}, t("toolCall")), h("code.title", {}, valueText(name ?? "?"))),
    given != null && plainPassage(valueText(given)),
    h("span.hint", {}, t(result ? "toolResult" : "noToolResult")),
    result && contentViews(result.content, side, plainPassage),
  );
}

function transcript(messages, side) {
  const shown = new Set();
  // Some servers give the calls of every turn the same ids, so a result is the first that follows.
  function resultOf(call, index) {
    const found = messages.find(
      (each, at) => at > index && each.role === "tool" && each.tool_call_id === call?.id && !shown.has(each),
    );
    shown.add(found);
    return found;
  }
  const turns = messages.map((message, index) => {
    if (shown.has(message)) return null;
    const { role, content, reasoning, tool_calls: calls, tool_call_id: _, ...rest } = message;
    const isKnown = `role.${role}` in TEXT;
    const others = Object.entries(rest).filter(([, value]) => value != null);
    return h(
      `li.turn.${isKnown ? role : ""}`,
      {},
      h("span.role", {}, isKnown ? t(`role.${role}`) : valueText(role ?? "?")),
      reasoning && reasoningField(reasoning),
      contentViews(content, side, role === "tool" ? plainPassage : richPassage),
      [calls ?? []].flat().map((call) => toolCallView(call, resultOf(call, index), side)),
      others.length > 0 && plainPassage(valueText(Object.fromEntries(others))),
    );
  });
  return h("ol.transcript", {}, turns);
}

// The episode, without what the prompt and the answer show already.
function episodeOf({ prompt, trace, answer }) {
  const asked = typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt;
  const gist = (message) => JSON.stringify([message?.role, message?.content]);
  const messages = asked.every((each, index) => gist(each) === gist(trace[index])) ? trace.slice(asked.length) : trace;
  const last = messages.at(-1);
  const isAnswer = last?.role === "assistant" && last.content === answer && !last.tool_calls?.length && !last.reasoning;
  return isAnswer ? messages.slice(0, -1) : messages;
}
