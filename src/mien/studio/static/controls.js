// The playground's side panel: the dials, the cap, a clamped feature, the system prompt, and fitting.

import { el, fill, link, problem } from "./dom.js";
import { fresh } from "./source.js";

export function makeControls(state) {
  const dials = new Map();
  const dialBox = el("div");
  const featureBox = el("div");
  const system = el("textarea", { rows: 3, id: "system", placeholder: "The dials' personas" });
  const cap = el("input", { type: "checkbox", role: "switch", checked: state.requireCap });
  cap.disabled = !state.hasAtlas || state.requireCap;
  let clamp = null;

  function addDial(dial, isOn) {
    const [min, max] = dial.range;
    const on = el("input", { type: "checkbox", checked: isOn });
    const slider = el("input", {
      type: "range",
      min,
      max,
      step: 0.05,
      value: 1,
      "aria-label": `Strength of ${dial.name}`,
    });
    const figure = el("output.figure", slider.value);
    slider.oninput = () => {
      on.checked = true;
      figure.value = slider.value;
    };
    const track = el("div.track", slider);
    for (const [index, end] of ["--from", "--to"].entries()) {
      track.style.setProperty(end, `${(100 * (dial.safe[index] - min)) / (max - min || 1)}%`);
    }
    const safe = el("p.quiet", `Safe from ${dial.safe[0]} to ${dial.safe[1]}`);
    dialBox.append(
      el(
        "div.dial",
        el("p.meta", el("label", on, dial.name), figure),
        el("p.persona", dial.persona),
        track,
        safe,
      ),
    );
    dials.set(dial.name, { dial, on, slider });
  }
  for (const [index, dial] of state.dials.entries()) addDial(dial, index === 0);

  function setClamp(id, value) {
    clamp =
      id === undefined
        ? null
        : { id, input: el("input", { type: "number", step: "any", value, "aria-label": "Value" }) };
    const remove = el("button", { type: "button", onclick: () => setClamp() }, "Release");
    fill(
      featureBox,
      clamp && [
        el("h2", link(["features", "plain", id], `Feature ${id}`)),
        el("p.meta", "Held at", clamp.input, remove),
      ],
    );
  }

  const chosen = () => [...dials.values()].filter(({ on }) => on.checked);
  const none =
    state.dials.length === 0 && el("p.quiet", "None yet. Fit one below, or serve with --dial FILE.");
  const onFitted = (dial) => {
    if (none) none.remove();
    for (const { on } of dials.values()) on.checked = false;
    addDial(dial, true);
  };
  const panel = el(
    "aside",
    el("h2", "Dials"),
    none,
    dialBox,
    el("h2", "Cap"),
    el("label", cap, state.hasAtlas ? "Hold it near the Assistant" : "Serve with --atlas to use it"),
    featureBox,
    el("h2", el("label", { htmlFor: "system" }, "System prompt")),
    system,
    state.isOperator
      ? fitForm(onFitted)
      : el("p.quiet", link(["key"], "Give the operator's key"), " to fit dials."),
  );
  return {
    panel,
    setClamp,
    firstDial: () => chosen()[0]?.dial,
    opening: () => (system.value.trim() ? [{ role: "system", content: system.value }] : []),
    fields: () => ({
      dials: Object.fromEntries(chosen().map(({ dial, slider }) => [dial.name, slider.valueAsNumber])),
      cap: cap.checked,
      strip_marker: true,
      clamp_features: clamp ? { [clamp.id]: clamp.input.valueAsNumber } : {},
    }),
  };
}

function fitForm(onFitted) {
  const persona = el("textarea", {
    rows: 2,
    required: true,
    placeholder: "You are a cowboy.",
    "aria-label": "Persona",
  });
  const name = el("input", {
    required: true,
    placeholder: "Name",
    "aria-label": "Name",
    pattern: "[A-Za-z0-9][\\w\\-]*",
  });
  const start = el("button", "Fit");
  const status = el("div", { "aria-live": "polite" });

  async function follow(body) {
    start.disabled = true;
    try {
      let fit = await fresh("fit", body);
      const isOurs = body || fit.state === "running";
      while (fit.state === "running") {
        fill(status, el("progress", { value: fit.share, "aria-label": fit.stage }), el("p.quiet", fit.stage));
        await new Promise((resume) => setTimeout(resume, 500));
        fit = await fresh("fit");
      }
      if (isOurs && fit.error) throw new Error(fit.error);
      if (isOurs) onFitted((await fresh("state")).dials.find((dial) => dial.name === fit.name));
      fill(status, isOurs && el("p.quiet", `Saved as ${fit.file}`));
    } catch (error) {
      fill(status, problem(error));
    }
    start.disabled = false;
  }
  const onsubmit = (event) => {
    event.preventDefault();
    follow({ name: name.value, persona: persona.value });
  };
  follow();
  return el("form", { onsubmit }, el("h2", "Fit a new dial"), persona, el("p.meta", name, start), status);
}
