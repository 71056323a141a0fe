const search = document.getElementById("search");
const entries = [...document.querySelectorAll(".person, .closed li")];

// The details of an unopened participant are markup inside a script element, which must not match.
// Nor must the ranking target's name where it labels a figure, because every row has it.
function extractText(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  const isExcluded = node.matches?.("script, style, .item-label");
  return isExcluded ? "" : [...node.childNodes].map(extractText).join(" ");
}
const normalizeText = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ").trim();

search.addEventListener("input", () => {
  const query = normalizeText(search.value);
  // A status matches the current status only, and not last week's.
  const isStatusQuery = entries.some((entry) => normalizeText(entry.dataset.status) === query);
  const matchingIds = new Set();
  for (const entry of entries) {
    const { id, status } = entry.dataset;
    const matches = isStatusQuery
      ? normalizeText(status) === query || normalizeText(id) === query
      : normalizeText(extractText(entry)).includes(query);
    entry.hidden = Boolean(query) && !matches;
    if (entry.hidden || !query) continue;
    matchingIds.add(id);
    entry.closest("details.section")?.setAttribute("open", "");
  }
  search.nextElementSibling.value = query ? `${matchingIds.size} found; all others are hidden` : "";
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});

addEventListener("hashchange", () => {
  const entry = document.querySelector("details:target");
  if (entry) entry.open = true;
});
