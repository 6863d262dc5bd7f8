// The table of a draw's labs, by panel. Its rows are kept between replies, so that typing in one is never interrupted.

import { chart } from "./chart.js";
import { byId, fill, fromTemplate, part, setText } from "./page.js";
import { advisedActions, comingDraw, decision, isTyped, recordedDraw } from "./stay.js";

const table = byId("labs");
let layout;

/** `followed` is the advice if that on the last draw had been followed, where it was not. */
export function showLabs(stay, advice, followed) {
  layOut(advice.panels);
  const otherwise = followed ? advisedActions(followed) : {};
  advice.panels.forEach((panel, index) => {
    const [heading, ...rows] = table.tBodies[index].rows;
    heading.dataset.action = panel.action ?? "none";
    fill(heading, { action: panel.action, reason: panel.reason });
    panel.labs.forEach((lab, at) => showLab(rows[at], lab, stay, advice, otherwise[lab.lab]));
  });
  byId("span").textContent = `from ${advice.history_from}`;
  showDecisions(stay, advice);
}

/** Makes the rows anew, but only if the panels or their labs have changed. */
function layOut(panels) {
  const wanted = JSON.stringify(panels.map(({ panel, labs }) => [panel, labs.map(({ lab }) => lab)]));
  if (wanted === layout) return;
  layout = wanted;
  table.replaceChildren(table.tHead, ...panels.map(panelRows));
}

function panelRows({ panel, labs }) {
  const body = fromTemplate("panel");
  body.dataset.panel = panel;
  fill(body, { panel });
  body.querySelector(".choice").ariaLabel = `Decision for the panel ${panel}`;
  for (const { lab } of labs) {
    const row = body.appendChild(fromTemplate("lab"));
    row.dataset.lab = lab;
    row.querySelector(".choice").ariaLabel = `Decision for ${lab}`;
    part(row, "result").ariaLabel = `Result of ${lab}`;
  }
  return body;
}

function showLab(row, shown, stay, { seconds, history_seconds, refusals }, otherwise) {
  const { lab, unit, normal, last, advice, action, reason } = shown;
  const [low, value, high, abnormal, critical] = advice?.written ?? [];
  const differs = advice && otherwise && otherwise !== advice.action;
  fill(row, {
    lab,
    normal: `${normal.join("–")} ${unit}`,
    last: last?.written ?? "–",
    value,
    interval: value && `${low}–${high}`,
    abnormal,
    critical,
    action,
    reason,
    changed: differs ? `“${otherwise}” had the last advice been followed` : "",
  });
  row.dataset.action = action ?? "none";
  row.classList.toggle("unordered", !advice);
  part(row, "last").className = last?.state ?? "";
  part(row, "chart").replaceChildren(chart(shown, history_seconds, seconds));
  const input = part(row, "result");
  setText(input, comingDraw(stay).typed[lab] ?? "");
  input.placeholder = recordedDraw(stay)?.done[lab] === "check" ? "as recorded" : unit;
  input.ariaInvalid = lab in refusals;
}

/** Shows what will be done with each lab and panel, which needs no reply from the server. */
export function showDecisions(stay, advice) {
  const draw = comingDraw(stay), advised = advisedActions(advice);
  const press = (row, action) => {
    for (const button of row.querySelectorAll("button")) button.ariaPressed = button.value === action;
  };
  for (const body of table.tBodies) {
    const [heading, ...rows] = body.rows;
    const decisions = [];
    for (const row of rows) {
      const { lab } = row.dataset, decided = decision(stay, advice, lab);
      const isUsers = lab in draw.choices || isTyped(stay, advice, lab);
      const differs = lab in advised && decided !== advised[lab];
      press(row, decided);
      // Omitting would throw the typed result away.
      row.querySelector("[value=omit]").disabled = isTyped(stay, advice, lab);
      fill(row, { overruled: !differs ? "" : isUsers ? "overruled" : "as really done" });
      if (lab in advised) decisions.push(decided);
    }
    press(heading, new Set(decisions).size === 1 ? decisions[0] : undefined);
    heading.querySelector(".choice").hidden = decisions.length < 2;
  }
  const ordered = Object.keys(advised);
  const omitted = ordered.filter((lab) => decision(stay, advice, lab) === "omit");
  byId("tally").textContent = `You check ${ordered.length - omitted.length}, omit ${omitted.length}`;
}

/** Moves on to the next lab's result, as one does down a laboratory's report. */
export function focusNextResult(input) {
  const inputs = [...table.querySelectorAll("input")];
  inputs[inputs.indexOf(input) + 1]?.focus();
}

/** The labs that a button decides: its own row's, or all of its panel's. */
export function labsOf(button) {
  const row = button.closest("tr");
  const rows = row.dataset.lab ? [row] : row.parentElement.querySelectorAll("[data-lab]:not(.unordered)");
  return [...rows].map((each) => each.dataset.lab);
}
