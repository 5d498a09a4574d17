const form = document.getElementById("filters");
const search = form.querySelector("input");
const menus = [...form.querySelectorAll("select")];
const older = document.querySelector("#older span");
// Values are shown as JSON, which escapes quotes, and a phone's keyboard curls them.
const searchable = (text) => text.normalize("NFKC").toLowerCase().replace(/[\\"'‘’“”„]/g, "");
const rows = [...document.querySelectorAll(".receipt")].map((element) => ({
  element,
  tags: element.dataset.tags.split(" "),
  text: searchable(element.textContent),
}));

/** `total` is how many receipts match in all, if a link says so. */
function filter(total) {
  const words = searchable(search.value).split(/\s+/);
  const chosen = menus.filter((menu) => menu.value);
  const wanted = chosen.map((menu) => menu.value);
  let shown = 0;
  for (const { element, tags, text } of rows) {
    const matches =
      wanted.every((tag) => tags.includes(tag)) && words.every((word) => text.includes(word));
    element.hidden = !matches;
    shown += matches;
  }
  form.querySelector("output").textContent = `${shown} of ${rows.length} shown`;
  document.getElementById("none").hidden = shown > 0;
  if (chosen.length == 1 && !search.value) total = chosen[0].selectedOptions[0].dataset.total;
  const more = (total - shown).toLocaleString("en");
  if (older) older.textContent = total > shown ? `Older matches not on this page: ${more}.` : "";
}

function showOnly(tags, total) {
  search.value = "";
  for (const menu of menus) {
    menu.value = [...menu.options].find((option) => tags.includes(option.value))?.value ?? "";
  }
  filter(total);
}

form.addEventListener("input", () => filter());
form.addEventListener("change", () => filter());
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => showOnly([]));
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  if (!link) return;
  if (link.dataset.tag) showOnly(link.dataset.tag.split(" "), link.dataset.total);
  const destination = document.getElementById(link.getAttribute("href").slice(1));
  if (destination?.closest("[hidden]")) showOnly([]);
  const fold = destination?.closest("details");
  if (fold) fold.open = true;
});
window.addEventListener("pageshow", () => filter());
form.hidden = false;
