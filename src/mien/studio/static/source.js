// Where the data comes from: the server, or the page itself once it has been exported.

export const embedded = JSON.parse(document.getElementById("data")?.textContent ?? "null");

const loaded = new Map();

export function setKey(key) {
  sessionStorage.setItem("key", key);
}

export async function call(path, body, signal) {
  const headers = {
    "Content-Type": "application/json",
    Authorization: `Bearer ${sessionStorage.getItem("key")}`,
  };
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: { message: response.statusText } }));
  throw Object.assign(new Error(error.message), { status: response.status });
}

export async function fresh(name, body) {
  return (await call(`studio/${name}`, body)).json();
}

export async function load(name) {
  if (embedded && !embedded[name]) throw new Error("This exported file does not hold that.");
  if (!loaded.has(name)) loaded.set(name, embedded ? embedded[name] : await fresh(name));
  return loaded.get(name);
}

/** Stream one reply into `onText`, and return Mien's readings of it. */
export async function complete(body, onText, signal) {
  const response = await call("v1/chat/completions", { ...body, stream: true }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  let readings = {};
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const events = (pending + part.value).split("\n\n");
    pending = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      const chunk = data === "[DONE]" ? {} : JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      onText(chunk.choices?.[0]?.delta.content ?? "");
      readings = chunk.mien ?? readings;
    }
  }
  return readings;
}
