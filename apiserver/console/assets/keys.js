// Shortcuts. Each stands for something that Tab and Enter also reach.

/** @type {Map<string, () => void>} */
const SHORTCUTS = new Map([
  ["/", () => act("#filter", (field) => field.focus())],
  ["?", () => click(".keys-button")],
  ["j", () => moveBy(1)],
  ["k", () => moveBy(-1)],
  ["]", () => click("#next")],
  ["[", () => click("#previous")],
]);

export function listenForKeys() {
  let previous = "";
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const field = target instanceof HTMLElement && target.matches("input, textarea, select") ? target : null;
    // Some layouts type brackets with AltGr, which also counts as Ctrl and Alt.
    const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    const shortcut = previous === "g" ? () => click(`[data-key="${CSS.escape(key)}"]`) : SHORTCUTS.get(key);
    previous = field || isChord ? "" : key;
    if (isChord) {
      if (key === "Enter") click("#plan");
    } else if (key === "Escape" && !document.querySelector(":popover-open")) {
      if (field) field.blur();
      else click("#close-log");
    } else if (shortcut && !field) {
      event.preventDefault();
      shortcut();
    }
  });
}

/**
 * @param {string} selector
 * @param {(element: HTMLElement) => void} action
 */
function act(selector, action) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) action(element);
}

/** @param {string} selector */
function click(selector) {
  act(selector, (element) => element.click());
}

/** @param {number} step */
function moveBy(step) {
  const rows = [...document.querySelectorAll(".row")];
  const row = rows[Math.max(rows.findIndex((one) => one === document.activeElement) + step, 0)];
  if (row instanceof HTMLElement) row.focus();
}
