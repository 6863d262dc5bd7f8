// What both pages need. Text only ever enters a page through textContent.

export const byId = (id) => document.getElementById(id);
export const part = (row, name) => row.querySelector(`[data-is="${name}"]`);
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

/** Writes each of `texts` into the part of `row` that has its name. */
export function fill(row, texts) {
  for (const [name, text] of Object.entries(texts)) part(row, name).textContent = text ?? "";
}

/** Makes `texts` the items of a list. */
export function fillList(list, texts) {
  list.replaceChildren(...texts.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
}

/** Sets an input's text. Writing the same text again would move the caret of someone who is typing. */
export function setText(input, text) {
  if (input.value !== text) input.value = text;
}

/** The server's reply. A file is sent as it is, and anything else as JSON. */
export async function ask(path, body) {
  const json = { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const sent = body === undefined ? {} : { method: "POST", ...(body instanceof Blob ? { body } : json) };
  const response = await fetch(path, sent).catch(() => {
    throw new Error("No reply. Is `drawless serve` still running?");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error, { cause: reply.cause });
  return reply;
}
