// The published equation, filled from the patient on the advice page. The server reads the entries and does the sums.

import { ask, byId, fill, fillList, part, setText } from "./page.js";

const rows = [...document.querySelectorAll("[data-name]")];
const rounded = (number) => Number(number.toPrecision(2)).toLocaleString("en", { maximumSignificantDigits: 2 });
let patient = null, asked = 0;

async function update() {
  const units = byId("units").value;
  const typed = Object.fromEntries(rows.map((row) => [row.dataset.name, part(row, "typed").value]));
  for (const row of rows) fill(row, { unit: row.dataset[units] });
  const question = ++asked;
  byId("main").ariaBusy = true;
  const failed = (error) => ({ inputs: {}, refusals: { request: error.message } });
  const reply = await ask("/api/mortality", { means: patient?.means ?? {}, typed, units }).catch(failed);
  if (question !== asked) return;
  for (const row of rows) showInput(row, reply.inputs[row.dataset.name], row.dataset.name in reply.refusals);
  fillList(byId("refusals"), Object.values(reply.refusals));
  showEstimate(reply.estimate);
  byId("main").ariaBusy = false;
}

/** `input` is what the equation took, and is undefined if the entry was refused. */
function showInput(row, input, isRefused) {
  fill(row, { used: input?.written, source: input?.source, factor: input && `× ${rounded(input.odds_factor)}` });
  row.classList.toggle("assumed", input?.source === "typical");
  part(row, "typed").ariaInvalid = isRefused;
  if (input) part(row, "slider").value = input.value;
}

/** There is no estimate while any entry is refused. */
function showEstimate(estimate) {
  for (const item of byId("levels").children) item.ariaCurrent = item.dataset.level === estimate?.level;
  for (const name of ["risk", "odds", "level"]) byId(name).textContent = estimate?.[name] ?? "–";
  byId("assumed").textContent = estimate?.assumed ? `Taken as typical: ${estimate.assumed} of ${rows.length} inputs.` : "";
}

function clearTyped() {
  for (const row of rows) setText(part(row, "typed"), "");
}

/** What was typed for one patient must never count for the next. */
function follow(next) {
  if (next?.id !== patient?.id) clearTyped();
  patient = next;
  byId("filled").textContent = patient
    ? `Filled from: ${patient.name}, before ${patient.time}. It follows the advice page.`
    : "No patient is open, so every input starts at the paper's mean.";
  update();
}

for (const row of rows) {
  part(row, "typed").oninput = update;
  part(row, "slider").oninput = ({ target }) => {
    setText(part(row, "typed"), `${target.value} ${row.dataset.conventional}`);
    update();
  };
}
byId("units").onchange = update;
byId("reset").onclick = () => {
  clearTyped();
  update();
};

// The link from the advice page names the channel on which that tab tells of its patient.
const advicePage = new BroadcastChannel(location.hash.slice(1));
advicePage.onmessage = ({ data }) => follow(data);
advicePage.postMessage("Who is open?");
follow(null);
