// The list of a ward's patients, each with the verdict on their next draw.

import { byId, fill, fillList, fromTemplate, part } from "./page.js";

export function describe({ sex, age }) {
  const years = age === null ? "age unknown" : age < 0 ? "age unclear" : `${Number(age.toFixed(1))} years`;
  return `${sex === "unknown" ? "sex unknown" : sex} · ${years}`;
}

/** `summaries` has the server's reply for each of `stays`. */
export function showWard(name, stays, summaries) {
  const spared = summaries.filter((summary) => !summary.needle).length;
  byId("count").textContent = `${stays.length} patients, ${spared} with no draw needed`;
  byId("table").textContent = name;
  byId("patients").replaceChildren(...stays.map((stay, index) => patientRow(stay, summaries[index], index)));
}

function patientRow({ record, draws }, { time, verdict, needle, omitted, alarms, reasons, notes }, index) {
  const row = fromTemplate("patient");
  fill(row, { id: record.id, who: describe(record.patient), time, verdict, omitted: omitted.length ? `Omit ${omitted.join(", ")}` : "" });
  const pending = draws.some((draw) => draw.isPending) ? ["Your last entries do not count until you take the draw."] : [];
  fillList(part(row, "alarms"), [...pending, ...alarms]);
  fillList(part(row, "reasons"), reasons);
  fillList(part(row, "notes"), notes);
  row.dataset.action = needle ? "check" : "omit";
  part(row, "id").value = index;
  part(row, "id").disabled = !record.draws.length;
  return row;
}
