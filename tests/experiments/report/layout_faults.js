// Lists what a reader would lose on the open report. `medium` is "laptop", "phone" or "print".
(medium) => {
  const faults = [];
  const box = (element) => element.getBoundingClientRect();
  const nameOf = (element) => element.closest("figure").querySelector("a").download;
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const isInside = (inner, outer) =>
    inner.left > outer.left - 2 && inner.right < outer.right + 2 && inner.top > outer.top - 2 && inner.bottom < outer.bottom + 2;

  if (medium !== "print") all("details").forEach((details) => (details.open = true));
  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) faults.push("the page scrolls sideways");

  for (const frame of all(".frame")) {
    if (!frame.checkVisibility()) faults.push(`${nameOf(frame)} is folded away`);
    else if (medium !== "phone" && frame.scrollWidth > frame.clientWidth) faults.push(`${nameOf(frame)} is wider than its frame`);
    if (medium === "print" && frame.scrollHeight > frame.clientHeight) faults.push(`${nameOf(frame)} is cut off`);
    if (medium !== "phone" || !frame.querySelector("tbody tr")) continue;
    frame.scrollTo(frame.scrollWidth, frame.scrollHeight);
    const name = all("tbody tr", frame).at(-1).firstElementChild, heading = all("thead th", frame).at(-1);
    if (box(frame).height > innerHeight || !isInside(box(heading), box(frame))) faults.push(`${nameOf(frame)} loses its column names`);
    if (!name.innerText.trim() || !isInside(box(name), box(frame))) faults.push(`${nameOf(frame)} loses its row names`);
    if (heading.cellIndex && box(name).width > 0.6 * box(frame).width) faults.push(`${nameOf(frame)} is all row names`);
    const names = all("th[scope=row]", frame).map((cell) => cell.innerText);
    if (new Set(names).size < names.length) faults.push(`${nameOf(frame)} names two rows alike`);
  }

  for (const rows of all(".rows")) {
    rows.scrollTo(rows.scrollWidth, 0);
    if (!isInside(box(rows.firstElementChild), box(rows))) faults.push(`${nameOf(rows)} loses its row names`);
  }
  for (const picture of all("img")) {
    const bytes = Uint8Array.from(atob(picture.src.split(",")[1]), (character) => character.charCodeAt(0));
    const parsed = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
    const svg = document.body.appendChild(document.importNode(parsed.documentElement, true));
    const scale = box(picture).width / svg.viewBox.baseVal.width, texts = all("text", svg);
    const smallest = scale * Math.min(...texts.map((text) => parseFloat(getComputedStyle(text).fontSize)));
    if (smallest < 10) faults.push(`${nameOf(picture)} has text of ${smallest.toFixed(0)} pixels`);
    for (const text of texts.filter((text) => !isInside(box(text), box(svg)))) faults.push(`${nameOf(picture)} cuts off "${text.textContent}"`);
    svg.remove();
    // A plot's description is "Y against X", from its axes' labels. Beside named rows it has only the X.
    const isLabelled = picture.closest(".rows") ? picture.alt : picture.alt.includes(" against ");
    if (!isLabelled) faults.push(`${nameOf(picture)} has an unlabelled axis`);
  }

  for (const legend of all(".legend")) {
    const colours = all("svg", legend).map((swatch) => swatch.getAttribute("stroke"));
    if (new Set(colours).size < colours.length) faults.push(`${nameOf(legend)} repeats a colour`);
  }

  for (const link of all("a")) {
    const target = link.getAttribute("href");
    if (!(target.startsWith("data:") || (target.startsWith("#") && document.querySelector(target)))) faults.push(`${target} is a dead link`);
  }
  return [...new Set(faults)];
}
