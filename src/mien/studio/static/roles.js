// The Roles view: the axis, the components and the heatmap, beside one role.

import { chartBox, draw, erase } from "./charts.js";
import { bars, caption, download, el, emptyView, fill, go, link, tabs } from "./dom.js";
import { call, embedded, load } from "./source.js";

const ROLE_CHARTS = { axis: "Assistant axis", components: "Components", similarity: "Similarity" };

export function atlasExport() {
  const onclick = async () => download("atlas.html", await (await call("studio/atlas.html")).text());
  return !embedded && el("button", { type: "button", onclick }, "Export");
}

export async function rolesView(root, state) {
  if (!state.hasRoles) {
    const commands = "mien atlas build --model MODEL --out atlas\nmien serve --atlas atlas";
    fill(root, emptyView("No roles yet", "Build an atlas of this model's roles, and serve it.", commands));
    return () => {};
  }
  const { roles, figures, layer, cosine } = await load("roles");
  const toolbar = el("div.toolbar");
  const box = chartBox("The roles. The list beside it gives the same figures.");
  const panel = el("aside", { "aria-live": "polite" });
  const summary = `${roles.length - 1} roles at layer ${layer}. The axis has a cosine of ${cosine.toFixed(2)} with the first component.`;
  fill(root, el("div.split", el("section.scroll", toolbar, el("p.quiet", summary), box), panel));
  let shown;
  let chart;
  const picker = el(
    "select",
    { "aria-label": "Role", onchange: () => go("roles", chart, picker.value) },
    roles.map((role) => el("option", { value: role.name }, role.name)),
  );

  return async ([asked, name]) => {
    chart = Object.hasOwn(ROLE_CHARTS, asked) ? asked : "axis";
    const role = roles.find((each) => each.name === name) ?? roles[0];
    const routes = Object.entries(ROLE_CHARTS).map(([key, label]) => [label, ["roles", key, role.name]]);
    picker.value = role.name;
    if (!picker.isConnected) fill(toolbar, el("span"), picker, atlasExport());
    toolbar.firstChild.replaceWith(tabs("Chart", Object.fromEntries(routes), ROLE_CHARTS[chart]));
    fill(panel, describeRole(role, chart));
    if (shown === chart) return;
    shown = chart;
    erase(box);
    await draw(box, figures[chart], (picked) => go("roles", chart, picked));
  };
}

function describeRole(role, chart) {
  const features = role.features.map(([id, text]) =>
    el("li", link(["features", "plain", id], `${id}`), el("span", caption(text))),
  );
  return [
    el("h1", role.name),
    el("p.quiet", [role.kind, `assistantness ${role.assistantness.toFixed(2)}`].filter(Boolean).join(" · ")),
    el("h2", "Nearest roles"),
    bars(role.nearest.map(([other, value]) => [link(["roles", chart, other], other), value])),
    features.length > 0 && [el("h2", "Top features"), el("ul.listed", features)],
    el("h2", "In its own words"),
    role.examples.map(({ question, text }) => [el("p.asked", question), el("p.said", text)]),
  ];
}
