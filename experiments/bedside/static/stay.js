// One patient's stay as the user plays it. Nothing here touches the page or the server.
//
// A stay is {id, name, record, isReal, draws, position}. `record` is what the server read, and `position` the index of the
// coming draw. `draws` keeps the user's entries for every draw, also for those that they have stepped back from.
// A result is [seconds, lab, value, problem, bound].

let opened = 0;

/** A stay at the draw `position`, with the draws before it taken as they were recorded. */
export function openStay(name, record, { position, isReal }) {
  const draws = record.draws.slice(0, position).map(({ results }) => ({ ...blankDraw(), revealed: results }));
  return moveTo({ id: ++opened, name, record, isReal, draws }, position);
}

/**
 * `typed` and `choices` are by lab, and `time` is null until the user types one. A draw `isPending` from an entry until
 * it is taken. It then has the results that it `revealed`, and `isUsers` unless it came taken with the record.
 */
const blankDraw = () => ({ time: null, typed: {}, choices: {}, isPending: false, isUsers: false });

export function moveTo(stay, position) {
  const draws = position < stay.draws.length ? stay.draws : [...stay.draws, blankDraw()];
  return { ...stay, draws, position };
}

export const comingDraw = (stay) => stay.draws[stay.position];
export const recordedDraw = (stay) => stay.record.draws[stay.position];
export const hasTyping = (stay) => stay.draws.some((draw) => draw.time || Object.values(draw.typed).join("").trim());

/** The advice of the server's reply as {lab: action}, for the labs that the draw orders. */
export function advisedActions(advice) {
  const ordered = advice.panels.flatMap((panel) => panel.labs).filter((lab) => lab.advice);
  return Object.fromEntries(ordered.map((lab) => [lab.lab, lab.advice.action]));
}

/** Whether a result is of a lab or stands in for it, as Hct may for Hgb. */
const countsAs = (name, lab, advice) => name === lab || advice.stand_ins[name] === lab;

export function isTyped(stay, advice, lab) {
  return Object.entries(comingDraw(stay).typed).some(([name, text]) => text.trim() && countsAs(name, lab, advice));
}

/** A typed result is checked. Otherwise the user's choice holds, then what was really done, and then the advice. */
export function decision(stay, advice, lab) {
  if (isTyped(stay, advice, lab)) return "check";
  const done = stay.isReal ? recordedDraw(stay)?.done[lab] : undefined;
  return comingDraw(stay).choices[lab] ?? done ?? advisedActions(advice)[lab];
}

/** The stay after its coming draw is taken. `advice` is the server's reply to the draw's entries as they stand. */
export function takeDraw(stay, advice) {
  const draw = comingDraw(stay), advised = advisedActions(advice), ordered = Object.keys(advised);
  const decided = Object.fromEntries(ordered.map((lab) => [lab, decision(stay, advice, lab)]));
  const isOverruled = ordered.some((lab) => decided[lab] !== advised[lab]);
  const taken = {
    ...draw,
    isUsers: true,
    isPending: false,
    // In the server's spelling, the time keeps its meaning if Dates changes.
    time: draw.time?.trim() ? advice.time : null,
    revealed: revealed(stay, advice, decided),
    revealedAsAdvised: isOverruled ? revealed(stay, advice, advised) : undefined,
  };
  return moveTo({ ...stay, draws: stay.draws.with(stay.position, taken) }, stay.position + 1);
}

/** What the coming draw shows: a typed result in place of the recorded one, and of an omitted lab only its order. */
function revealed(stay, advice, actions) {
  const typedLabs = advice.typed.map(([, lab]) => lab);
  const recorded = (recordedDraw(stay)?.results ?? []).filter(([, lab]) => !typedLabs.includes(lab));
  const isOmitted = (name) => (actions[name] ?? actions[advice.stand_ins[name]]) === "omit";
  const results = [...recorded, ...advice.typed].filter(([, name]) => !isOmitted(name));
  const withoutResult = Object.keys(actions).filter((lab) => !results.some(([, name]) => countsAs(name, lab, advice)));
  return [...results, ...withoutResult.map((lab) => [advice.seconds, lab, null, "", ""])];
}

/** The stay if the advice on the last draw had been followed, or undefined if it was. */
export function asAdvised(stay) {
  const last = stay.draws[stay.position - 1];
  if (!last?.revealedAsAdvised) return undefined;
  return { ...stay, draws: stay.draws.with(stay.position - 1, { ...last, revealed: last.revealedAsAdvised }) };
}

/** The stay after the last draw that has been taken, or undefined if that is still just as it was uploaded. */
export function asChanged(stay) {
  const isChanged = stay.draws.some((draw) => draw.isUsers || draw.time);
  return isChanged ? moveTo(stay, stay.draws.length - 1) : undefined;
}

/** What the server needs to advise on the coming draw. */
export function question(stay) {
  const { record } = stay, { time, typed } = comingDraw(stay), recorded = recordedDraw(stay);
  const isFirstNewDraw = stay.position === record.draws.length;
  return {
    patient: record.patient,
    notes: record.notes,
    results: stay.draws.slice(0, stay.position).flatMap((draw) => draw.revealed),
    labs: recorded ? Object.keys(recorded.done) : record.orders,
    seconds: recorded?.seconds ?? (isFirstNewDraw ? record.next_seconds : null),
    time: time ?? "",
    typed,
  };
}
