// One lab's history against its normal range, with the forecast band.

const WIDTH = 250, HEIGHT = 46, MARGIN = 6;

function shape(name, attributes, title) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  if (title) node.appendChild(shape("title", {})).textContent = title;
  return node;
}

/** The chart runs from the second `start` to `coming`, that of the next draw. A forecast is [low, value, high]. */
export function chart({ lab, unit, normal, history, advice }, start, coming) {
  const next = advice?.written.length ? [{ seconds: coming, forecast: [advice.low, advice.predicted_value, advice.high] }] : [];
  const seen = history.filter((point) => "value" in point);
  const forecast = [...history.filter((point) => point.forecast), ...next];

  const heights = [...normal, ...seen.map((point) => point.value), ...forecast.flatMap((point) => point.forecast)];
  const bottom = Math.min(...heights), top = Math.max(...heights);
  const x = (seconds) => MARGIN + ((WIDTH - 2 * MARGIN) * (seconds - start)) / (coming - start);
  const y = (value) => 4 + ((HEIGHT - 8) * (top - value)) / (top - bottom);
  const line = (points, height) => points.map((point) => `${x(point.seconds)},${y(height(point))}`).join(" ");
  const dot = (kind, seconds, value, title) => shape("circle", { class: kind, cx: x(seconds), cy: y(value), r: 3.2 }, title);
  const edge = (side) => (point) => point.forecast[side];

  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `History of ${lab}` });
  svg.append(
    shape("rect", { class: "range", y: y(normal[1]), width: WIDTH, height: y(normal[0]) - y(normal[1]) }),
    shape("polygon", { class: "band", points: `${line(forecast, edge(0))} ${line(forecast.toReversed(), edge(2))}` }),
    shape("polyline", { class: "trend", points: line(seen, (point) => point.value) }),
  );
  for (const point of history) {
    svg.append(
      "value" in point
        ? dot(point.state, point.seconds, point.value, `${point.time}: ${point.written} ${unit}`)
        : dot("omitted", point.seconds, point.forecast?.[1] ?? bottom, `${point.time}: omitted, or no result`),
    );
  }
  for (const { seconds, forecast: [low, value, high] } of next) {
    svg.append(
      shape("line", { class: "interval", x1: x(seconds), x2: x(seconds), y1: y(low), y2: y(high) }),
      dot("next", seconds, value, `forecast: ${advice.written[1]} ${unit}`),
    );
  }
  return svg;
}
