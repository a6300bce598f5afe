// The Features view: a map and a search of the ranked features, beside one feature.

import { bars, caption, el, emptyView, fill, go, link, problem, tabs } from "./dom.js";
import { FeatureMap } from "./map.js";
import { atlasExport } from "./roles.js";
import { load } from "./source.js";

const MAPS = { plain: "Plain", centred: "Question-centred" };
const MOST_LISTED = 40;

export async function featuresView(root, state) {
  if (!state.hasFeatures) {
    const commands =
      "mien sae train --model MODEL --out sae\nmien atlas build --model MODEL --sae sae --out atlas";
    fill(
      root,
      emptyView("No features yet", "Build the atlas with a sparse autoencoder, and serve it.", commands),
    );
    return () => {};
  }
  fill(root, el("p.empty.quiet", "Laying out the map. The first time, this can take two minutes."));
  const view = await load("features");
  const places = new Map(view.ids.map((id, index) => [id, index]));
  const drawn = view.maps && new FeatureMap(view, (picked) => go("features", map, picked));
  const box = drawn?.box ?? el("p.empty", view.noMaps);
  const search = el("input", {
    type: "search",
    placeholder: "Label, snippet or role",
    "aria-label": "Search",
  });
  const toolbar = el("div.toolbar", el("span"), search, atlasExport());
  const panel = el("aside", { "aria-live": "polite" });
  fill(root, el("div.split", el("section.column", toolbar, box), panel));
  let map;

  const line = (id) => {
    const index = places.get(id);
    return el(
      "li",
      link(["features", map, id], `${id}`),
      el("span", el("b", view.roles[index]), " ", caption(view.captions[index])),
    );
  };
  const highlight = (indices) => drawn?.highlight(indices);
  const list = () => {
    const wanted = search.value.trim().toLowerCase();
    const found = view.ids.filter((id, index) => `${id}` === wanted || view.words[index].includes(wanted));
    const count = found.length.toLocaleString("en");
    const heading = wanted ? `${count} matching` : `${count} features`;
    const order = el("p.quiet", "Ranked by how steadily and how far they vary between roles.");
    fill(panel, el("h1", heading), order, el("ul.listed", found.slice(0, MOST_LISTED).map(line)));
    highlight(wanted ? found.map((id) => places.get(id)) : null);
  };
  search.oninput = () => {
    history.replaceState(null, "", link(["features", map]).hash);
    list();
  };

  return async ([asked, id]) => {
    const earlier = map;
    map = Object.hasOwn(MAPS, asked) ? asked : "plain";
    const routes = Object.entries(MAPS).map(([key, label]) => [
      label,
      ["features", key, ...(id ? [id] : [])],
    ]);
    toolbar.firstChild.replaceWith(tabs("Map", Object.fromEntries(routes), MAPS[map]));
    if (map !== earlier) drawn?.show(view.maps[map]);
    if (!id) return list();
    try {
      const feature = await load(`features/${Number(id)}`);
      const related = Object.entries(feature.related)
        .sort((a, b) => b[1] - a[1])
        .map(([other]) => Number(other));
      fill(
        panel,
        link(["features", map], "← All features"),
        describeFeature(feature, state, related.map(line)),
      );
      highlight([feature.id, ...related].filter((each) => places.has(each)).map((each) => places.get(each)));
    } catch (error) {
      fill(panel, problem(error));
    }
  };
}

function describeFeature(feature, state, related) {
  const strongest = Object.entries(feature.profile)
    .sort((a, b) => b[1] - a[1])
    .slice(0, 8);
  const peak = feature.snippets[0]?.activation.toPrecision(3);
  const onclick = () => go("playground", feature.id, peak);
  const standing = feature.rank ? `ranked ${feature.rank}` : "not ranked";
  return [
    el("h1", feature.label ?? `Feature ${feature.id}`),
    el("p.quiet", `Feature ${feature.id} · ${standing} · stability ${feature.stability.toFixed(2)}`),
    state.isOperator && peak && el("button.primary", { type: "button", onclick }, "Try it in the playground"),
    el("h2", "Roles"),
    bars(strongest.map(([role, value]) => [link(["roles", "axis", role], role), value])),
    el("h2", "Where it is strongest"),
    feature.snippets.map((each) =>
      el(
        "p.snippet",
        `…${each.before}`,
        el("mark", each.token),
        `${each.after}… `,
        el("span.quiet", each.role),
      ),
    ),
    el("h2", "Related features"),
    el("ul.listed", related),
  ];
}
