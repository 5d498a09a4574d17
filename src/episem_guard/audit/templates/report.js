const form = document.getElementById("filters");
const search = form.querySelector("input");
const menus = [...form.querySelectorAll("select")];
const rows = [...document.querySelectorAll(".receipt")].map((element) => ({
  element,
  tags: element.dataset.tags.split(" "),
  text: element.textContent.toLowerCase(),
}));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const wanted = menus.map((menu) => menu.value).filter(Boolean);
  let shown = 0;
  for (const { element, tags, text } of rows) {
    const matches =
      wanted.every((tag) => tags.includes(tag)) && words.every((word) => text.includes(word));
    element.hidden = !matches;
    shown += matches;
  }
  form.querySelector("output").textContent = `${shown} of ${rows.length} shown`;
  document.getElementById("none").hidden = shown > 0;
}

function showOnly(tag) {
  search.value = "";
  for (const menu of menus) {
    menu.value = [...menu.options].some((option) => option.value === tag) ? tag : "";
  }
  filter();
}

form.addEventListener("input", filter);
form.addEventListener("change", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => showOnly(""));
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  if (!link) return;
  if (link.dataset.tag) showOnly(link.dataset.tag);
  const destination = document.getElementById(link.getAttribute("href").slice(1));
  if (destination?.closest("[hidden]")) showOnly("");
  const fold = destination?.closest("details");
  if (fold) fold.open = true;
});
window.addEventListener("pageshow", filter);
form.hidden = false;
