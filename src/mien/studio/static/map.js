// The map of features, on a plain canvas. Plotly takes several frames to restyle ten thousand points.

import { el } from "./dom.js";

const PADDING = 40;
const PICKING_PIXELS = 10;
const MOST_ZOOM = 200;
const MOST_ROUND_DOTS = 3000; // Squares are several times as quick to paint.
const FADED = "#8884";
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class FeatureMap {
  #canvas = el("canvas", {
    tabIndex: 0,
    role: "img",
    "aria-label": "A map of the features. Search lists them. Arrows move it, + and - zoom, and 0 shows all.",
  });
  #tip = el("p.tip", { hidden: true });
  #places = [];
  #names = {};
  #colours;
  #chosen = null;
  #zoom = 1;
  #shift = [0, 0];
  #isDue = false;

  /** `view` is the server's. `onPick` is given the id of a clicked feature. */
  constructor(view, onPick) {
    this.#colours = view.roles.map((role) => view.colours[role]);
    const ramp = el("span.ramp");
    ramp.style.background = `linear-gradient(to right, ${view.ramp})`;
    const [low, high] = [-view.reach, view.reach].map((end) => end.toFixed(1));
    const legend = el("p.legend.quiet", "Assistantness of the preferred role", el("span", low), ramp, high);
    this.box = el("div.map", el("div", this.#canvas, this.#tip), legend);
    this.#followPointer((index) => `feature ${view.ids[index]}: ${view.roles[index]}`, view.ids, onPick);
    this.#followKeys();
    new ResizeObserver(() => this.#redraw()).observe(this.#canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#redraw());
  }

  /** Places are shares of the map's width and height. */
  show({ places, names }) {
    [this.#places, this.#names] = [places, names];
    this.#showAll();
  }

  /** Fade all but these indices, or with null, none. */
  highlight(indices) {
    this.#chosen = indices;
    this.#redraw();
  }

  #followPointer(describe, ids, onPick) {
    const canvas = this.#canvas;
    let last = null;
    let dragged = 0;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      [last, dragged] = [event, 0];
    };
    canvas.onlostpointercapture = () => {
      last = null;
    };
    canvas.onpointermove = (event) => {
      const index = last ? null : this.#nearest(event);
      this.#tip.hidden = index === null;
      canvas.style.cursor = index === null ? "" : "pointer";
      if (index !== null) {
        this.#tip.textContent = describe(index);
        this.#tip.style.translate = `calc(${event.offsetX}px - 50%) calc(${event.offsetY}px - 140%)`;
      } else if (last) {
        const step = [event.clientX - last.clientX, event.clientY - last.clientY];
        [last, dragged] = [event, dragged + Math.hypot(...step)];
        this.#move(step);
      }
    };
    canvas.onpointerleave = () => {
      this.#tip.hidden = true;
    };
    canvas.onclick = (event) => {
      const index = dragged < PICKING_PIXELS / 2 ? this.#nearest(event) : null;
      if (index !== null) onPick(ids[index]);
    };
    canvas.ondblclick = () => this.#showAll();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#tip.hidden = true;
      this.#scale(Math.exp(-event.deltaY / 400), [event.offsetX, event.offsetY]);
    };
  }

  #followKeys() {
    this.#canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const factor = { "+": 1.4, "=": 1.4, "-": 1 / 1.4 }[event.key];
      if (factor) this.#scale(factor, [this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2]);
      else if (ARROWS[event.key]) this.#move(ARROWS[event.key].map((sign) => sign * PADDING));
      else if (event.key === "0") this.#showAll();
      else return;
      event.preventDefault();
    };
  }

  #showAll() {
    [this.#zoom, this.#shift] = [1, [0, 0]];
    this.#redraw();
  }

  #move(step) {
    this.#shift = this.#shift.map((value, axis) => value + step[axis]);
    this.#redraw();
  }

  #scale(factor, about) {
    const zoom = Math.min(Math.max(this.#zoom * factor, 1), MOST_ZOOM);
    this.#shift = this.#shift.map((value, axis) => about[axis] + ((value - about[axis]) * zoom) / this.#zoom);
    this.#zoom = zoom;
    this.#redraw();
  }

  /** From a place to its pixel. */
  #projection() {
    const [width, height] = [this.#canvas.clientWidth, this.#canvas.clientHeight];
    return ([x, y]) => [
      (PADDING + x * (width - 2 * PADDING)) * this.#zoom + this.#shift[0],
      (PADDING + (1 - y) * (height - 2 * PADDING)) * this.#zoom + this.#shift[1],
    ];
  }

  /** A highlighted feature comes before a faded one that is nearer. */
  #nearest({ offsetX, offsetY }) {
    const pixel = this.#projection();
    const among = (indices) => {
      let [best, least] = [null, PICKING_PIXELS];
      for (const index of indices) {
        const [x, y] = pixel(this.#places[index]);
        const distance = Math.hypot(x - offsetX, y - offsetY);
        if (distance < least) [best, least] = [index, distance];
      }
      return best;
    };
    return among(this.#chosen ?? []) ?? among(this.#places.keys());
  }

  #redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  #draw() {
    const canvas = this.#canvas;
    const [pen, pixel, style] = [canvas.getContext("2d"), this.#projection(), getComputedStyle(canvas)];
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const pixels = this.#places.map(pixel);
    const paint = (indices, radius, colourOf) => {
      const inView = indices.filter((index) => {
        const [x, y] = pixels[index];
        return x > -radius && y > -radius && x < width + radius && y < height + radius;
      });
      for (const [colour, group] of Map.groupBy(inView, colourOf)) {
        pen.fillStyle = colour;
        for (const [x, y] of group.map((index) => pixels[index])) {
          if (inView.length > MOST_ROUND_DOTS) {
            pen.fillRect(Math.round(x) - 2, Math.round(y) - 2, 4, 4);
          } else {
            pen.beginPath();
            pen.arc(x, y, radius, 0, 2 * Math.PI);
            pen.fill();
          }
        }
      }
    };
    const all = [...pixels.keys()];
    const chosen = this.#chosen ?? all;
    paint([...new Set(all).difference(new Set(chosen))], 3, () => FADED);
    paint(chosen, chosen.length < all.length / 10 ? 5 : 3, (index) => this.#colours[index]);

    Object.assign(pen, { font: `13px ${style.fontFamily}`, textAlign: "center", textBaseline: "middle" });
    Object.assign(pen, { fillStyle: style.color, strokeStyle: style.backgroundColor });
    Object.assign(pen, { lineWidth: 4, lineJoin: "round" });
    for (const [name, place] of Object.entries(this.#names)) {
      pen.strokeText(name, ...pixel(place));
      pen.fillText(name, ...pixel(place));
    }
  }
}
