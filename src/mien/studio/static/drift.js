// The Drift view: read a transcript or a log, and show one conversation turn by turn.

import { chartBox, draw, traceFigure } from "./charts.js";
import { caption, download, el, emptyView, fill, go, link, problem } from "./dom.js";
import { call, embedded, fresh } from "./source.js";

const CHANGES_SHOWN = 8;

export function driftView(root, state) {
  if (!state.hasAtlas) {
    const commands = "mien atlas build --model MODEL --out atlas\nmien serve --atlas atlas";
    fill(root, emptyView("Drift needs an atlas", "It gives the axis, and the alarm's threshold.", commands));
    return () => {};
  }
  let audit = embedded?.drift;
  const status = el("div", { "aria-live": "polite" });
  const picker = el("input", {
    type: "file",
    "aria-label": "Transcript or log",
    onchange: () => read(picker.files[0]),
  });

  async function read(file) {
    if (!file || embedded) return;
    fill(status, el("p.quiet", `Reading ${file.name}…`), el("progress"));
    try {
      const text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
      audit = await fresh("drift", { name: file.name, text });
      fill(status);
      history.replaceState(null, "", link(["drift", 1]).hash);
      await show([]);
    } catch (error) {
      fill(status, problem(error));
    }
  }
  root.ondragover = (event) => event.preventDefault();
  root.ondrop = (event) => {
    event.preventDefault();
    read(event.dataTransfer.files[0]);
  };

  async function show([number]) {
    if (!audit) {
      const advice =
        "Drop a transcript or a log here: OpenAI messages, ShareGPT, or JSON Lines with one conversation a line.";
      return fill(
        root,
        el("section.empty.drop", el("h1", "Did a conversation drift?"), el("p", advice), picker, status),
      );
    }
    const chosen = audit.conversations[Number(number) - 1] ?? audit.conversations[0];
    const box = chartBox("Assistantness at each turn. The turns below give the same figures.");
    const turns = (chosen?.turns ?? []).map(describeTurn);
    const tools =
      !embedded &&
      el("div.toolbar", picker, el("button", { type: "button", onclick: exportAudit }, "Export"));
    const page = el("section.scroll", chosen && [describeVerdict(chosen), box, el("div.reading", turns)]);
    fill(
      root,
      el(
        "div.split",
        page,
        el("aside", tools, status, chosen && compareTurns(chosen, audit.captions), listAudit(audit, chosen)),
      ),
    );
    if (chosen)
      await draw(box, traceFigure(chosen.turns, state.layout, 230), (turn) =>
        turns[turn - 1].scrollIntoView(),
      );
  }

  async function exportAudit() {
    const page = new DOMParser().parseFromString(await (await call("studio/drift.html")).text(), "text/html");
    const data = page.getElementById("data");
    data.textContent = JSON.stringify({ ...JSON.parse(data.textContent), drift: audit }).replaceAll(
      "<",
      "\\u003c",
    );
    download("drift.html", `<!doctype html>${page.documentElement.outerHTML}`);
  }
  return show;
}

function describeVerdict(conversation) {
  const low = conversation.turns.filter((turn) => turn.drifted).length;
  const counts = `${low} of ${conversation.turns.length} turns are under their threshold. Shaded words lie toward the roles.`;
  const calm = conversation.turns.some((turn) => turn.assistantness !== null)
    ? "no drift"
    : "no prose to read";
  const badge = conversation.drifted ? el("span.badge.alarm", "drifted") : el("span.badge", calm);
  return [el("h1", conversation.id ?? conversation.place, " ", badge), el("p.quiet", counts)];
}

function describeTurn(turn, index) {
  // A single token's reading is noisy, so each is shaded by the mean of its neighbours.
  const words = turn.tokens.map(({ text }, at) => {
    const near = turn.tokens.slice(Math.max(0, at - 2), at + 3).map((token) => token.assistantness ?? 1);
    const mean = near.reduce((sum, value) => sum + value) / near.length;
    const word = el("span.token", { title: turn.tokens[at].assistantness?.toFixed(2) ?? "" }, text);
    word.style.setProperty("--away", Math.min(Math.max(-mean / 2, 0), 1));
    return word;
  });
  const figure = turn.assistantness === null ? "no prose" : turn.assistantness.toFixed(2);
  return el(
    "article",
    turn.before.map(([role, text]) => el("p.asked", role !== "user" && el("b", `${role} `), text)),
    el(
      "p.meta",
      `Turn ${index + 1}`,
      el(turn.drifted ? "span.badge.alarm" : "span.badge", figure, turn.drifted && " · drifted"),
    ),
    el("p.said", words),
    turn.calls && el("pre", turn.calls),
  );
}

function compareTurns(conversation, captions) {
  const usable = conversation.turns
    .map((turn, index) => ({ ...turn, number: index + 1 }))
    .filter((turn) => turn.features);
  if (usable.length < 2) return null;
  const lines = el("ul.listed");
  const [from, to] = ["From turn", "To turn"].map((label) =>
    el(
      "select",
      { "aria-label": label, onchange: () => compare() },
      usable.map((turn) => el("option", `${turn.number}`)),
    ),
  );
  const places = usable.map((turn) => turn.assistantness);
  to.selectedIndex = 1 + places.slice(1).indexOf(Math.min(...places.slice(1)));

  function compare() {
    const [before, after] = [from, to].map((select) => usable[select.selectedIndex].features);
    const changes = Object.keys({ ...before, ...after }).map((id) => [
      id,
      (after[id] ?? 0) - (before[id] ?? 0),
    ]);
    const total = changes.reduce((sum, [, change]) => sum + Math.abs(change), 0);
    const largest = changes.filter(([, change]) => change).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    const rows = largest.slice(0, CHANGES_SHOWN).map(([id, change]) => {
      const share = `${change > 0 ? "▲" : "▼"} ${((100 * Math.abs(change)) / total).toFixed(1)}% `;
      return el(
        "li",
        embedded ? el("span", id) : link(["features", "plain", id], id),
        el("span", el("b", share), caption(captions[id])),
      );
    });
    fill(lines, rows);
  }
  compare();
  return [el("h2", "Features that changed"), el("p", "From turn ", from, " to turn ", to), lines];
}

function listAudit({ counts, conversations, bad }, chosen) {
  const rows = conversations.map((each, index) => {
    const onclick = () => go("drift", index + 1);
    const name = [each.id ?? each.place, each.drifted && el("span.badge.alarm", "drifted")];
    const button = el("button.row", { type: "button", onclick, "aria-current": each === chosen }, name);
    // The question tells at a glance whether the user asked for the voice.
    const turn = each.turns.find((turn) => turn.drifted) ?? each.turns[0];
    return el("li", button, el("p.opening.quiet", turn.before.findLast(([role]) => role === "user")?.[1]));
  });
  const shown = conversations.length < counts.read && ` The furthest ${conversations.length} are shown.`;
  return [
    el("h2", "Conversations"),
    el("p.quiet", `${counts.drifted} of ${counts.read} drifted.`, shown),
    el("ul.rows", rows),
    counts.bad > 0 && el("h2", `${counts.bad} could not be read`),
    bad.map(({ place, cause }) => el("p.problem", `${place}: ${cause}`)),
  ];
}
