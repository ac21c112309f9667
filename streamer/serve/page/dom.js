// Building elements. Every string becomes a text node, so no key is ever read as markup.

const builder = (create) => (spec, ...parts) => {
  const [tag, ...classes] = spec.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  for (const part of parts.flat(Infinity)) {
    if (part instanceof Node || typeof part === "string") element.append(part);
    else if (part) {
      for (const [name, value] of Object.entries(part)) element.setAttribute(name, value);
    }
  }
  return element;
};

/** html("a.link", {href}, "text", child, [more]); parts that are null or false are left out. */
export const html = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

export const byId = (id) => document.getElementById(id);
export const empty = (text) => html("p.empty", text);

const shown = new WeakMap();

/** Rebuild a region only when its data has changed, and keep the keyboard's place in it. */
export function update(region, data, build) {
  const version = JSON.stringify(data);
  if (shown.get(region) === version) return;
  shown.set(region, version);
  const focused = region.contains(document.activeElement) && document.activeElement.href;
  const open = region.querySelector("details")?.open;
  region.replaceChildren(...[build(data)].flat(Infinity).filter(Boolean));
  if (open) region.querySelector("details")?.setAttribute("open", "");
  [...region.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
}
