// The script that every page loads. It wakes whatever the page holds.

import { wakeCells } from "./cells.js";
import { scroller } from "./dom.js";
import { openWorkspace } from "./exercise.js";
import { enliven, enlivenOwn } from "./figure.js";
import { enablePointing } from "./pointing.js";
import { showProgress } from "./progress.js";
import { pageRuntime } from "./runtime.js";
import { offerNotebook, showInstallLine } from "./taking.js";

const each = (selector, wake) => document.querySelectorAll(selector).forEach((element) => wake(element));

if (document.querySelector("[data-live-figure], .exercise")) pageRuntime.start();
each("[data-live-figure]", enliven);
each("[data-frames]:not([data-live-figure])", enlivenOwn);
each("div.fig > .fig-picture", enablePointing);
each("[data-exercise], [data-scratchpad]", openWorkspace);
each("[data-progress]", showProgress);
each("[data-wheel]", showInstallLine);
each('a[href*="_sources/"][href$=".ipynb"]', offerNotebook);
wakeCells(document.querySelectorAll("[data-cell]"));
// What a search found may be in one of the section's optional parts.
if (/\/search\.html\?/.test(document.referrer)) {
  const section = document.getElementById(location.hash.slice(1)) ?? document.querySelector("article > section");
  section?.querySelectorAll(":scope > details").forEach((fold) => (fold.open = true));
}
each("article :is(pre, div.math, div.math mjx-container, .pst-scrollable-table-container)", scroller);
