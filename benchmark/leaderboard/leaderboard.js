const chosen = { track: "", given: "" };
const tracks = [...document.querySelectorAll("[data-track]")].map((section) => ({
  section,
  select: section.querySelector("select"),
  ...JSON.parse(section.querySelector("script").textContent),
}));
const [WIDTH, HEIGHT, LEFT, BELOW, EDGE] = [620, 300, 44, 38, 14];

function drawn(parent, tag, attributes, text = "") {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function plot(parent, points, key, title, ticks, scale) {
  const svg = drawn(parent, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Worst group against ${title}` });
  const [least, most] = [scale(ticks[0]), scale(ticks.at(-1))];
  const x = (value) => LEFT + ((scale(value) - least) / (most - least)) * (WIDTH - LEFT - EDGE);
  const y = (value) => EDGE + (1 - value / 100) * (HEIGHT - EDGE - BELOW);
  for (const tick of [0, 25, 50, 75, 100]) {
    drawn(svg, "line", { x1: LEFT, x2: WIDTH - EDGE, y1: y(tick), y2: y(tick) });
    drawn(svg, "text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, tick);
  }
  for (const tick of ticks) drawn(svg, "text", { x: x(tick), y: y(0) + 16, "text-anchor": "middle" }, tick);
  drawn(svg, "text", { x: (WIDTH + LEFT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, title);
  drawn(svg, "text", { transform: `translate(11 ${y(50)}) rotate(-90)`, "text-anchor": "middle" }, "Worst group (%)");
  const labelled = [];
  for (const point of [...points].sort((a, b) => b.own - a.own || b.worst - a.worst)) {
    const [cx, cy] = [x(point[key]), y(point.worst)];
    const dot = drawn(svg, "circle", { cx, cy, r: 4.5, "data-given": point.given, class: point.own ? "own" : "" });
    drawn(dot, "title", {}, `${point.label}: worst group ${point.worst.toFixed(1)}, ${key} ${point[key].toFixed(1)}`);
    // The user's rows and the best come first, and a name that would cover another is left to the tooltip.
    const name = drawn(svg, "text", { y: cy + 4, "data-given": point.given }, point.label);
    const width = name.getComputedTextLength();
    const left = cx + 8 + width < WIDTH ? cx + 8 : Math.max(0, cx - 8 - width);
    name.setAttribute("x", left);
    const covers = ([from, to, at]) => from < left + width && left < to && Math.abs(at - cy) < 11;
    if (labelled.some(covers) || (!point.own && points.some((p) => p !== point && covers([x(p[key]) - 3, x(p[key]) + 3, y(p.worst)])))) name.remove();
    else labelled.push([left, left + width, cy]);
  }
}

function plotTrack({ section, select, rows, averaged }) {
  const points = Object.values(rows).flatMap((row) => {
    const runs = (select.value ? [select.value] : averaged).map((at) => row.runs[at]);
    if (runs.some((run) => run?.worst === undefined) || (chosen.given && row.given !== chosen.given)) return [];
    const mean = (key) => runs.reduce((sum, run) => sum + run[key], 0) / runs.length;
    return [{ ...row, worst: mean("worst"), average: mean("average"), seconds: Math.max(0.1, mean("seconds")) }];
  });
  const holder = section.querySelector(".plots");
  holder.replaceChildren();
  if (!points.length) return;
  const lowest = Math.min(95, ...points.map((point) => point.average));
  const step = lowest < 70 ? 10 : 5;
  const powers = points.map((point) => Math.log10(point.seconds));
  const range = (first, last) => Array.from({ length: last - first + 1 }, (_, at) => first + at);
  const decades = range(Math.floor(Math.min(...powers)), Math.floor(Math.max(...powers)) + 1);
  plot(holder, points, "average", "Average accuracy (%)", range(Math.floor(lowest / step), 100 / step).map((n) => n * step), Number);
  plot(holder, points, "seconds", "Seconds to train one run", decades.map((power) => 10 ** power), Math.log10);
}

function show() {
  for (const button of document.querySelectorAll("[data-filter] button")) {
    button.setAttribute("aria-pressed", button.value === chosen[button.parentNode.dataset.filter]);
  }
  for (const row of document.querySelectorAll("tr[data-given]")) row.hidden = chosen.given && row.dataset.given !== chosen.given;
  for (const track of tracks) {
    track.section.hidden = chosen.track && track.section.dataset.track !== chosen.track;
    plotTrack(track);
  }
}

for (const button of document.querySelectorAll("[data-filter] button")) {
  button.addEventListener("click", () => {
    chosen[button.parentNode.dataset.filter] = button.value;
    show();
  });
}
// Start from a plot that has the user's rows.
for (const { select, rows, averaged } of tracks) {
  const lacking = Object.values(rows).find((row) => row.own && averaged.some((at) => !row.runs[at]));
  if (lacking) select.value = lacking.runs.findIndex(Boolean);
}
document.addEventListener("change", show);
for (const control of document.querySelectorAll("[data-filter], label")) control.hidden = false;
show();
