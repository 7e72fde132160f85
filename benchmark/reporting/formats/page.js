"use strict";

// Without scripts, every metric's table simply shows.
for (const section of document.querySelectorAll(".scores")) {
  const buttons = [...section.querySelectorAll(".switch button")];
  const views = [...section.querySelectorAll(".view")];
  const show = (chosen) => {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === chosen));
    views.forEach((view, at) => (view.hidden = at !== chosen));
  };
  buttons.forEach((button, at) => button.addEventListener("click", () => show(at)));
  section.querySelector(".switch")?.removeAttribute("hidden");
  show(0);
}

// A heading's first click sorts, its second reverses, and its third restores the table's own order.
for (const table of document.querySelectorAll("table.sortable")) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  const lines = original.filter((row) => !row.classList.contains("title"));
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    const numeric = !heading.classList.contains("text");
    const cycle = heading.matches(".text, .rising") ? ["ascending", "descending", null] : ["descending", "ascending", null];
    heading.querySelector("button").addEventListener("click", () => {
      const order = cycle[(cycle.indexOf(heading.getAttribute("aria-sort")) + 1) % cycle.length];
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      table.classList.toggle("sorted", order !== null);
      if (order === null) return body.append(...original);
      heading.setAttribute("aria-sort", order);
      const sign = order === "ascending" ? 1 : -1;
      const compare = (a, b) => {
        if (!numeric) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
        const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
        return isNaN(x) - isNaN(y) || sign * (x - y) || 0; // Holes go last, either way.
      };
      body.prepend(...[...lines].sort((a, b) => compare(a.cells[column], b.cells[column])));
    });
  });
}
