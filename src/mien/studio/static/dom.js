// Build elements. Text only ever becomes text nodes, so nothing that a user or a model wrote can be markup.

/** `el("p.quiet", { title: "…" }, "text", child)`. The properties are optional, and false children are dropped. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name in node) node[name] = value;
    else node.setAttribute(name, value);
  }
  return fill(node, rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function link(route, ...children) {
  return el("a", { href: `#/${route.map(encodeURIComponent).join("/")}` }, ...children);
}

export function go(...route) {
  location.hash = link(route).hash;
}

/** Links of which one is the current. `routes` maps each label to its route. */
export function tabs(label, routes, current) {
  const links = Object.entries(routes).map(([text, route]) => {
    const anchor = link(route, text);
    if (text === current) anchor.setAttribute("aria-current", "page");
    return anchor;
  });
  return el("div.tabs", { role: "group", "aria-label": label }, links);
}

/** A feature's label, or its snippet with the piece between « and » highlighted. */
export function caption(text = "") {
  return text.split(/«(.*)»/).map((piece, index) => (index % 2 ? el("mark", piece) : piece));
}

export function emptyView(title, advice, command) {
  return el("section.empty", el("h1", title), el("p", advice), command && el("pre", command));
}

export function problem(error) {
  return el("p.problem", { role: "alert" }, error.message);
}

/** Lines of `[label, value]`, each with a bar in proportion to its value. */
export function bars(lines, digits = 2) {
  const reach = Math.max(...lines.map(([, value]) => Math.abs(value)), 1e-9);
  const rows = lines.map(([label, value]) => {
    const bar = el(value < 0 ? "span.bar.low" : "span.bar");
    bar.style.width = `${(100 * Math.abs(value)) / reach}%`;
    return el("li", el("span.name", label), el("span", bar), el("span.figure", value.toFixed(digits)));
  });
  return el("ul.bars", rows);
}

export function download(name, html) {
  const href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
