// Draws a node's usage over the last minute. The cluster keeps no history, so the lines start when the page opens.

const INTERVAL_MS = 1000;
const PATIENCE_MS = 8000;
const WINDOW_SECONDS = 60;

/** @typedef {Record<string, {percent: number, text: string}>} Usage What is in use, by the name of its chart. */
/** @typedef {{seconds: number, usage: Usage}} Sample */

export async function sampleUsage() {
  /** @type {Sample[]} */
  let samples = [];
  for (let charts; (charts = document.getElementById("usage")); ) {
    const source = charts.dataset.usage;
    if (source && !document.hidden) {
      const usage = await load(source);
      const seconds = performance.now() / 1000;
      samples = samples.filter((sample) => seconds - sample.seconds < WINDOW_SECONDS);
      if (usage) samples.push({ seconds, usage });
      for (const chart of charts.querySelectorAll("[data-chart]")) draw(chart, samples, seconds, usage);
    }
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  }
}

/**
 * @param {string} source
 * @returns {Promise<Usage | null>}
 */
async function load(source) {
  const request = new AbortController();
  setTimeout(() => request.abort(), PATIENCE_MS);
  try {
    const response = await fetch(source, { signal: request.signal });
    return response.ok ? await response.json() : null;
  } catch (error) {
    return null;
  }
}

/**
 * @param {Element} chart
 * @param {Sample[]} samples
 * @param {number} now
 * @param {Usage | null} latest
 */
function draw(chart, samples, now, latest) {
  const name = chart.getAttribute("data-chart") || "";
  const [figure, caption, area, line] = chart.querySelectorAll("strong, figcaption span, polygon, polyline");
  figure.textContent = latest ? `${Math.round(latest[name].percent)}%` : "–";
  caption.textContent = latest ? latest[name].text : "The node does not answer.";
  const points = samples.map(({ seconds, usage }) => [
    WINDOW_SECONDS - (now - seconds),
    100 - Math.min(usage[name].percent, 100),
  ]);
  const floor = points.length ? [points[points.length - 1], points[0]].map(([x]) => [x, 100]) : [];
  line.setAttribute("points", points.join(" "));
  area.setAttribute("points", [...points, ...floor].join(" "));
}
