// The advice page. The patients live here, and each question sends the server all that has been seen of one.

import { focusNextResult, labsOf, showDecisions, showLabs } from "./labs.js";
import { ask, byId, fillList, setText } from "./page.js";
import { asAdvised, asChanged, comingDraw, hasTyping, moveTo, openStay, question, recordedDraw, takeDraw } from "./stay.js";
import { describe, showWard } from "./ward.js";

// All that the page shows. `source` is a synthetic stay's {example} or an upload's {file}, and `open` is the index into
// `stays` of the patient on show, or null for a ward's list. `summaries` has that list as it was uploaded.
// Only `go` replaces the view.
let view = { setting: byId("setting").value, dates: byId("dates").value, source: {}, stays: [], open: null };
let reply; // the server's reply for `view`
let undatedFile; // an upload that waits for a choice under Dates
let queue = Promise.resolve(), waiting = 0, edits = 0;

const stayOf = ({ stays, open }) => stays[open];
const withStay = (stay) => ({ ...view, stays: view.stays.with(view.open, stay) });
const drawOf = (view) => stayOf(view) && comingDraw(stayOf(view));

// Moving from one view to the next.

/** Moves to the view that `change` gives, one change at a time. After an error the page stays as it was. */
function go(change) {
  byId("main").ariaBusy = ++waiting > 0;
  queue = queue.then(async () => {
    const editsBefore = edits;
    try {
      const next = await change();
      const answer = await replyFor(next);
      if (edits !== editsBefore && drawOf(next) !== drawOf(view)) {
        throw new Error("You changed an entry meanwhile, so the page has stayed here. Try again.");
      }
      [view, reply] = [next, answer];
      byId("error").textContent = "";
      show();
    } catch (error) {
      byId("error").textContent = error.message;
    }
    if (--waiting === 0) showMenus();
    byId("main").ariaBusy = waiting > 0;
  });
  return queue;
}

const advise = ({ setting, dates }, stay) => ask("/api/advice", { setting, dates, ...question(stay) });

async function replyFor(next) {
  const stay = stayOf(next);
  if (!stay) {
    const latest = (changed, index) => (changed ? advise(next, changed) : next.summaries[index]);
    return { patients: await Promise.all(next.stays.map(asChanged).map(latest)) };
  }
  const followed = asAdvised(stay);
  const [advice, otherwise] = await Promise.all([advise(next, stay), followed && advise(next, followed)]);
  return { ...advice, followed: otherwise };
}

/** Takes the coming draw, unless the server refuses one of its entries. */
async function takeComingDraw() {
  const advice = await advise(view, stayOf(view));
  return Object.keys(advice.refusals).length ? view : withStay(takeDraw(stayOf(view), advice));
}

const mayDiscard = () => !view.stays.some(hasTyping) || confirm("This discards what you have typed. Go on?");

/** A synthetic stay starts at its second draw. */
async function openExample(example) {
  if (!mayDiscard()) return view;
  const record = await ask(`/api/synthetic/${example}`);
  const stay = openStay(`Synthetic stay ${Number(example) + 1}`, record, { position: 1, isReal: false });
  undatedFile = undefined;
  return { ...view, source: { example }, stays: [stay], open: 0 };
}

/** An upload starts after each patient's last draw. One that reads as the open one does keeps what was typed. */
async function openUpload(file, { dates, setting }) {
  undatedFile = undefined;
  const query = new URLSearchParams({ name: file.name, dates, setting });
  const { records, summaries } = await ask(`/api/table?${query}`, file).catch((error) => {
    if (error.cause === "dates") undatedFile = file;
    throw error;
  });
  const isUnchanged = JSON.stringify(records) === JSON.stringify(view.stays.map((stay) => stay.record));
  if (file === view.source.file && isUnchanged) return { ...view, dates, setting, summaries };
  if (!mayDiscard()) return view;
  const isWard = records.length > 1;
  const stays = records.map((record) => {
    const name = isWard ? `Patient ${record.id}` : file.name;
    return openStay(name, record, { position: record.draws.length, isReal: true });
  });
  return { dates, setting, source: { file }, stays, summaries, open: isWard ? null : 0 };
}

/** A copy in memory, since a browser will not read a file again once it has changed on disk. */
async function copyOf(file) {
  const { limit, tooLarge } = byId("upload").dataset;
  if (file.size > limit * 2 ** 20) throw new Error(`${file.name}: ${tooLarge}`);
  return new File([await file.arrayBuffer()], file.name);
}

// Showing a view.

function show() {
  const stay = stayOf(view);
  byId("stay").hidden = byId("draw").hidden = !stay;
  byId("ward").hidden = byId("list").hidden = Boolean(stay);
  for (const promise of document.querySelectorAll(".promise")) promise.hidden = promise.dataset.setting !== view.setting;
  fillList(byId("refusals"), Object.values(reply.refusals ?? {}));
  if (stay) showStay(stay);
  else showWard(view.source.file.name, view.stays, reply.patients);
  tellCalculator();
}

function showStay(stay) {
  const { name, record, position } = stay, isRecorded = Boolean(recordedDraw(stay));
  const place = isRecorded ? `draw ${position + 1} of ${record.draws.length}` : "beyond the record: type each result";
  byId("when").textContent = reply.heading;
  byId("who").textContent = [name, describe(record.patient), place].join(" · ");
  byId("verdict").textContent = reply.verdict;
  byId("needle").dataset.action = reply.needle ? "check" : "omit";
  byId("spared").textContent = reply.needle && reply.omitted.length ? `Omit ${reply.omitted.join(", ")}.` : "";
  fillList(byId("alarms"), reply.alarms);
  fillList(byId("notes"), reply.notes);
  byId("to-ward").hidden = view.stays.length < 2;
  byId("back").disabled = position < 2;
  byId("later").hidden = isRecorded;
  byId("time").placeholder = reply.time;
  byId("time").ariaInvalid = "time" in reply.refusals;
  setText(byId("time"), comingDraw(stay).time ?? reply.time);
  showLabs(stay, reply, reply.followed);
}

/** Puts the menus back to what is on show, whatever the user chose and did not get. */
function showMenus() {
  byId("example").value = view.source.example ?? "";
  byId("setting").value = view.setting;
  byId("dates").value = view.dates;
}

// The calculator, in its own tab, follows the patient of the tab that opened it.

const calculator = new BroadcastChannel(String(Math.random()));
byId("calculator").hash = calculator.name;
calculator.onmessage = tellCalculator;

function tellCalculator() {
  const stay = stayOf(view);
  if (!stay) return calculator.postMessage(null);
  calculator.postMessage({ id: stay.id, name: stay.name, time: reply.time, means: reply.means });
}

// What the user can do. A menu's value is read at once, since `showMenus` may have reset it by its turn.

byId("example").onchange = ({ target: { value } }) => go(() => openExample(value));
byId("upload").onchange = ({ target }) => {
  const [file] = target.files;
  if (file) go(async () => openUpload(await copyOf(file), view));
  target.value = ""; // so that the same file, once corrected, can be chosen again
};
byId("dates").onchange = ({ target: { value: dates } }) =>
  go(() => {
    const file = undatedFile ?? view.source.file;
    return file ? openUpload(file, { ...view, dates }) : { ...view, dates };
  });
byId("setting").onchange = ({ target: { value: setting } }) =>
  go(() => (view.stays.length > 1 ? openUpload(view.source.file, { ...view, setting }) : { ...view, setting }));

const openPatient = (open) => go(() => ({ ...view, open })).then(() => scrollTo(0, 0));
byId("to-ward").onclick = () => openPatient(null);
byId("patients").onclick = ({ target }) => {
  if (target.matches("button")) openPatient(Number(target.value));
};

let isTaking = false;
byId("forward").onclick = async ({ detail: clicks }) => {
  if (clicks > 1 || isTaking) return; // a double click takes one draw
  isTaking = true;
  await go(takeComingDraw);
  isTaking = false;
  const refused = document.querySelector("[aria-invalid=true]");
  if (refused) refused.focus();
  else byId("needle").scrollIntoView({ block: "nearest" });
};
byId("back").onclick = () => go(() => withStay(moveTo(stayOf(view), Math.max(stayOf(view).position - 1, 1))));

/** Changes the coming draw's entries in place, so that they hold whatever becomes of a request. */
function edit(change) {
  edits += 1;
  change(drawOf(view));
  drawOf(view).isPending = true;
  showDecisions(stayOf(view), reply);
}

byId("time").oninput = ({ target }) => edit((draw) => (draw.time = target.value));
byId("labs").oninput = ({ target }) => edit((draw) => (draw.typed[target.closest("tr").dataset.lab] = target.value));
byId("time").onchange = byId("labs").onchange = () => go(() => view);
byId("labs").onkeydown = ({ key, target }) => {
  if (key === "Enter" && target.matches("input")) focusNextResult(target);
};
byId("labs").onclick = ({ target }) => {
  if (!target.matches("button")) return;
  for (const lab of labsOf(target)) edit((draw) => (draw.choices[lab] = target.value));
};

addEventListener("beforeunload", (event) => {
  if (view.stays.some(hasTyping)) event.preventDefault();
});
addEventListener("pagehide", () => calculator.postMessage(null));

go(() => openExample("0"));
