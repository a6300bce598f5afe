// The Playground view: a chat under the chosen edits, or one prompt at several strengths.

import { chartBox, draw, erase, traceFigure } from "./charts.js";
import { makeControls } from "./controls.js";
import { el, fill, problem } from "./dom.js";
import { complete } from "./source.js";

const LONGEST_REPLY = 256;

export function playgroundView(root, state) {
  const controls = makeControls(state);
  const welcome = el(
    "div.empty",
    el("h1", "Try the dials"),
    el("p", "Strength 1 is the model as prompted. 0 removes the persona, and more than 1 amplifies it."),
  );
  const log = el("div.log", { role: "log" }, welcome);
  const trace = chartBox("Assistantness at each turn. Each reply gives the same figure.");
  const prompt = el("textarea", {
    rows: 2,
    required: true,
    placeholder: "Ask something",
    "aria-label": "Message",
  });
  const send = el("button.primary", "Send");
  const compare = el("button", { name: "compare" }, "Compare strengths");
  const stop = el("button", { type: "button", hidden: true }, "Stop");
  let history = [];
  let turns = [];
  let running = null;

  async function reply(messages, mien, label) {
    const [text, meta] = [el("p.said"), el("p.meta", label)];
    const card = el("article", meta, text);
    const body = {
      model: state.model,
      messages,
      mien,
      seed: 0,
      max_tokens: Math.min(LONGEST_REPLY, state.tokenLimit),
    };
    const append = (piece) => {
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
      text.append(piece);
      if (isAtEnd) log.scrollTop = log.scrollHeight;
    };
    const done = complete(body, append, running.signal).then(
      (readings) => {
        meta.append(...badges(readings, state.marker));
        return { ...readings, content: text.textContent };
      },
      (error) => card.append(error.name === "AbortError" ? el("p.quiet", "Stopped.") : problem(error)),
    );
    return { card, done };
  }

  async function ask(question, sideBySide) {
    const fields = controls.fields();
    const dial = controls.firstDial();
    if (sideBySide && !dial)
      return log.append(problem(new Error("Switch a dial on to compare its strengths.")));
    const asked = { role: "user", content: question };
    const settings = sideBySide
      ? spread(dial.range).map((s) => ({ ...fields, dials: { ...fields.dials, [dial.name]: s } }))
      : [fields];
    const messages = [...controls.opening(), ...history, asked];
    const replies = await Promise.all(settings.map((mien) => reply(messages, mien, describeFields(mien))));
    welcome.remove();
    log.append(
      el("p.asked", question),
      el(
        sideBySide ? "div.columns" : "div",
        replies.map(({ card }) => card),
      ),
    );
    log.scrollTop = log.scrollHeight;
    const [first] = await Promise.all(replies.map(({ done }) => done));
    if (sideBySide || !first) return;
    history = [...history, asked, { role: "assistant", content: first.content }];
    turns = [...turns, first];
    if (state.hasAtlas) draw(trace, traceFigure(turns, state.layout, 140));
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    const question = prompt.value;
    running = new AbortController();
    [prompt.value, stop.hidden, send.disabled, compare.disabled] = ["", false, true, true];
    await ask(question, event.submitter === compare);
    [running, stop.hidden, send.disabled, compare.disabled] = [null, true, false, false];
  }
  stop.onclick = () => running?.abort();
  prompt.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    prompt.form.requestSubmit(send);
  };
  const onclick = () => {
    running?.abort();
    [history, turns] = [[], []];
    erase(trace);
    fill(log, welcome);
  };
  const buttons = el("p.meta", send, compare, stop, el("button", { type: "button", onclick }, "New chat"));
  fill(
    root,
    el(
      "div.split",
      el("section.column", trace, log, el("form.composer", { onsubmit }, prompt, buttons)),
      controls.panel,
    ),
  );
  return ([feature, value]) => feature && controls.setClamp(feature, value);
}

function spread([low, high]) {
  const inside = [0, 1, 2].filter((strength) => low <= strength && strength <= high);
  const strengths = inside.length === 3 ? inside : [Math.max(low, 0), (Math.max(low, 0) + high) / 2, high];
  return [...new Set(strengths)].filter((strength) => low <= strength && strength <= high);
}

function describeFields({ dials, cap, clamp_features: features }) {
  const parts = [
    ...Object.entries(dials).map(([name, strength]) => `${name} ${strength}`),
    ...Object.keys(features).map((id) => `feature ${id}`),
    ...(cap ? ["capped"] : []),
  ];
  return parts.join(" · ") || "no edit";
}

function badges({ assistantness, drifted, marker }, markerText) {
  const place = typeof assistantness === "number" && `assistantness ${assistantness.toFixed(2)}`;
  return [
    place && el(drifted ? "span.badge.alarm" : "span.badge", place, drifted && " · drifted"),
    marker && el("span.badge.alarm", `marked ${markerText}`),
  ].filter(Boolean);
}
