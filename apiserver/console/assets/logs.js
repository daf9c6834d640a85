// Streams a task's output into the side panel. It only ever becomes text nodes.

const MOST_CHARACTERS = 400000;
const RETRY_MS = 3000;
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\u001b\[[0-9;?]*[A-Za-z]/g;

/** @type {Element | null} */
let followed = null;
let following = new AbortController();

/** Follows the log that the page shows, if any. A hidden tab lets go, as a browser has few connections to a server. */
export function followLog() {
  const panel = document.hidden ? null : document.querySelector("[data-log]");
  if (panel === followed) return;
  following.abort();
  following = new AbortController();
  followed = panel;
  if (panel) follow(panel, following.signal);
}

/**
 * @param {Element} panel
 * @param {AbortSignal} signal
 */
async function follow(panel, signal) {
  const [output, status] = panel.children;
  while (!signal.aborted) {
    try {
      const response = await fetch(panel.getAttribute("data-log") || "", { signal });
      if (response.ok && response.body) {
        status.textContent = "Following";
        await copy(response.body, output);
        status.textContent = "The log has ended.";
        return;
      }
      status.textContent = `The log cannot be read: ${await response.text()}. Trying again…`;
    } catch (error) {
      if (!signal.aborted) status.textContent = "The connection is lost. Trying again…";
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/**
 * Each stream starts with the log's tail, so it replaces what is shown.
 * @param {ReadableStream<Uint8Array>} body
 * @param {Element} output
 */
async function copy(body, output) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  let frame = 0;
  let shown = 0;
  // Once a frame, however fast the task writes.
  const show = () => {
    const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 40;
    output.append(text.replace(TERMINAL_CODES, ""));
    shown += output.lastChild instanceof Text ? output.lastChild.length : 0;
    while (shown > MOST_CHARACTERS && output.firstChild instanceof Text) {
      shown -= output.firstChild.length;
      output.firstChild.remove();
    }
    if (isAtEnd) output.scrollTop = output.scrollHeight;
    [text, frame] = ["", 0];
  };
  output.replaceChildren();
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    text = (text + chunk.value).slice(-MOST_CHARACTERS);
    frame = frame || requestAnimationFrame(show);
  }
}
