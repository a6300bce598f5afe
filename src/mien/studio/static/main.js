// Show the view that the URL names. A view is built once, and is then told the rest of each route.

import { el, fill, problem, tabs } from "./dom.js";
import { driftView } from "./drift.js";
import { featuresView } from "./features.js";
import { playgroundView } from "./playground.js";
import { rolesView } from "./roles.js";
import { embedded, load, setKey } from "./source.js";

const VIEWS = {
  playground: ["Playground", playgroundView],
  roles: ["Roles", rolesView],
  features: ["Features", featuresView],
  drift: ["Drift", driftView],
};
const offered = Object.keys(VIEWS).filter((name) => !embedded || embedded[name]);
const main = document.querySelector("main");
const built = new Map();

async function route() {
  const state = await load("state");
  const [asked, ...rest] = location.hash.slice(2).split("/").map(decodeURIComponent);
  if (asked === "key" && !embedded) return askForKey();
  const name = offered.includes(asked) ? asked : offered[0];
  const [title, build] = VIEWS[name];
  document.title = `${title} · Mien`;
  document.getElementById("model").textContent = state.model;
  fill(
    document.querySelector("nav"),
    tabs("Views", Object.fromEntries(offered.map((key) => [VIEWS[key][0], [key]])), title),
  );
  if (!built.has(name)) {
    const root = el("div.view");
    built.set(name, { root, show: Promise.resolve().then(() => build(root, state)) });
  }
  const { root, show } = built.get(name);
  if (!root.isConnected) fill(main, root);
  await (await show)(rest);
}

function askForKey() {
  const key = el("input", { type: "password", required: true, "aria-label": "Key", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    setKey(key.value);
    if (location.hash === "#/key") history.replaceState(null, "", "#/playground");
    location.reload();
  };
  const advice = el(
    "p",
    "Give the API key, or the operator's key to fit dials too. It is kept until this tab closes.",
  );
  fill(
    main,
    el(
      "form.empty",
      { onsubmit },
      el("h1", "This server needs a key"),
      advice,
      el("p.meta", key, el("button.primary", "Open")),
    ),
  );
  key.focus();
}

function routeOrExplain() {
  route().catch((error) =>
    error.status === 401 ? askForKey() : fill(main, el("div.empty", problem(error))),
  );
}

addEventListener("hashchange", routeOrExplain);
routeOrExplain();
