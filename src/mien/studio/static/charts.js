// Draw figures. Their style comes from the same Python that draws the reports' charts.

import { el } from "./dom.js";

let plotlyLoaded;

/** Plotly takes seconds to start, so it waits for the first chart. An exported page has it already. */
function loadPlotly() {
  plotlyLoaded ??= new Promise((onload, fail) => {
    const onerror = () => {
      plotlyLoaded = undefined;
      fail(new Error("The charts could not be loaded. Is the server running?"));
    };
    document.head.append(el("script", { src: "static/plotly.js", onload, onerror }));
  });
  return plotlyLoaded;
}

export function erase(box) {
  globalThis.Plotly?.purge(box);
}

export function chartBox(description) {
  return el("div.chart", { role: "img", "aria-label": description });
}

/** `onPick` is given the `customdata` of a clicked point. The box must be on the page. */
export async function draw(box, { data, layout }, onPick) {
  if (!globalThis.Plotly) await loadPlotly();
  await Plotly.react(box, data, structuredClone(layout), {
    displayModeBar: false,
    responsive: true,
  });
  box.removeAllListeners("plotly_click");
  if (onPick) box.on("plotly_click", ({ points }) => onPick(points[0].customdata));
}

/** Assistantness turn by turn, over each turn's threshold. A cross marks a turn that drifted. */
export function traceFigure(turns, layout, height) {
  const [blue, orange] = layout.colorway;
  const x = turns.map((_, index) => index + 1);
  const shared = { x, customdata: x, connectgaps: true, hovertemplate: "turn %{x}: %{y:.2f}<extra></extra>" };
  const floor = {
    ...shared,
    name: "alarm threshold",
    y: turns.map((turn) => turn.threshold),
    mode: turns.length > 1 ? "lines" : "markers",
    marker: { symbol: "line-ew", size: 24, line: { color: orange, width: 1.5 } },
    line: { color: orange, dash: "dot", width: 1.5, shape: "hvh" },
  };
  const trace = {
    ...shared,
    name: "assistantness",
    y: turns.map((turn) => turn.assistantness),
    mode: "lines+markers",
    line: { color: blue },
    marker: {
      size: 10,
      color: turns.map((turn) => (turn.drifted ? orange : blue)),
      symbol: turns.map((turn) => (turn.drifted ? "x" : "circle")),
    },
  };
  const xaxis = {
    ...layout.xaxis,
    dtick: Math.ceil(turns.length / 25),
    range: [0.5, Math.max(turns.length, 4) + 0.5],
    showgrid: false,
    fixedrange: true,
  };
  const yaxis = { ...layout.yaxis, autorangeoptions: { include: [0, 1] }, fixedrange: true };
  const margin = { ...layout.margin, b: 24 };
  return { data: [trace, floor], layout: { ...layout, height, margin, xaxis, yaxis, showlegend: true } };
}
