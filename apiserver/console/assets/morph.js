// Updates a page in place, so that focus, typed text, scrolling and open dialogs survive.

/**
 * Makes `old` look like `fresh`, whose nodes it may take. Children are matched by id, or else in order.
 * An element with `data-keep` belongs to a script, and is left as it is.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  if (old.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }

  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of old.childNodes) {
    const alike = spare.get(likeness(child));
    if (alike) alike.push(child);
    else spare.set(likeness(child), [child]);
  }
  const children = [...fresh.childNodes].map((wanted) => {
    const match = (spare.get(likeness(wanted)) || []).shift();
    if (match instanceof Element && wanted instanceof Element) morph(match, wanted);
    else if (match && match.nodeValue !== wanted.nodeValue) match.nodeValue = wanted.nodeValue;
    return match || wanted;
  });
  // Removals come first, as moving a node that could have stayed would take its focus.
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

/** @param {Node} node */
function likeness(node) {
  return `${node.nodeName}#${(node instanceof Element && node.getAttribute("id")) || ""}`;
}
