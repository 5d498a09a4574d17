// On a phone, the theme opens its menus and its search with labels, which a keyboard cannot reach.
for (const label of document.querySelectorAll(
  "label.md-header__button:not([for^=__palette]), .md-sidebar-button",
)) {
  label.tabIndex = 0;
  label.role = "button";
  label.addEventListener("keydown", (event) => {
    if (event.key != "Enter" && event.key != " ") return;
    event.preventDefault();
    event.stopPropagation();
    label.click();
  });
}

// The focus goes only where it can be seen: not into a closed menu, nor behind an open one.
function follow(opener, menu, behind) {
  const toggle = opener.control;
  function update() {
    const folds = opener.checkVisibility();
    menu.inert = folds && !toggle.checked;
    for (const part of behind) part.inert = folds && toggle.checked;
    opener.ariaExpanded = toggle.checked;
  }
  toggle.addEventListener("change", () => {
    update();
    (toggle.checked ? menu.querySelector("a") : opener).focus();
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key == "Escape" && toggle.checked) toggle.click();
  });
  window.addEventListener("resize", update);
  update();
}

follow(
  document.querySelector(".md-header__button[for=__drawer]"),
  document.querySelector(".md-sidebar--primary"),
  document.querySelectorAll(".md-sidebar--secondary, .md-content, .md-footer"),
);
for (const opener of document.querySelectorAll(".md-sidebar--secondary .md-sidebar-button")) {
  opener.ariaLabel = "On this page";
  opener.control.hidden = true;
  follow(opener, document.querySelector(".md-sidebar--secondary .md-sidebar__inner"), []);
}
