"use strict";
// The page reads without this script, which adds the search. It only ever reads the run's text.
const [query, kind, toggle, count] = ["query", "kind", "toggle", "count"].map((id) => document.getElementById(id));
const steps = [...document.querySelectorAll(".step")];
const maxMatches = 2000;
let matches = [];
let current = -1;

function findIn(step, pattern) {
  const walker = document.createTreeWalker(step.querySelector(".body"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const match of walker.currentNode.data.matchAll(pattern)) {
      if (matches.length === maxMatches) return;
      const range = new Range();
      range.setStart(walker.currentNode, match.index);
      range.setEnd(walker.currentNode, match.index + match[0].length);
      matches.push(range);
    }
  }
}

// As in the TUI, case matters only if the query has capitals.
function search() {
  const text = query.value;
  const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), text === text.toLowerCase() ? "gi" : "g");
  matches = [];
  for (const step of steps) {
    step.hidden = !step.classList.contains(kind.value) || step.textContent.search(pattern) < 0;
    if (text && !step.hidden) findIn(step, pattern);
  }
  CSS.highlights?.set("match", new Highlight(...matches));
  show(0);
}

function show(index) {
  const listed = steps.filter((step) => !step.hidden).length;
  count.textContent = `${listed} of ${steps.length} steps`;
  CSS.highlights?.delete("current");
  if (matches.length === 0) return;
  current = (index + matches.length) % matches.length;
  count.textContent += `, match ${current + 1} of ${matches.length}${matches.length === maxMatches ? " or more" : ""}`;
  const range = matches[current];
  const holder = range.startContainer.parentElement;
  holder.closest(".step").open = true;
  CSS.highlights?.set("current", new Highlight(range));
  const box = holder.closest("pre, .said");
  if (box) box.scrollTop += range.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2;
  scrollBy(0, range.getBoundingClientRect().top - innerHeight / 2);
}

function openLinkedStep() {
  const step = document.getElementById(location.hash.slice(1));
  if (!steps.includes(step)) return;
  step.hidden = false;
  step.open = true;
  step.scrollIntoView();
}

query.addEventListener("input", search);
kind.addEventListener("change", search);
query.addEventListener("keydown", (event) => {
  if (event.key === "Enter") show(current + (event.shiftKey ? -1 : 1));
});
toggle.addEventListener("click", () => {
  const open = toggle.textContent === "Open all";
  for (const step of steps) step.open = open;
  toggle.textContent = open ? "Close all" : "Open all";
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === query) return;
  event.preventDefault();
  query.select();
});
addEventListener("hashchange", openLinkedStep);
document.querySelector("nav").hidden = false;
search();
openLinkedStep();
