const table = document.getElementById("variants");
for (const head of table ? table.tHead.rows[0].cells : []) {
  head.addEventListener("click", () => {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of head.parentElement.cells) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyOf = (row) => {
      const cell = row.cells[head.cellIndex];
      const isText = head.classList.contains("text") && !cell.dataset.key;
      return isText ? cell.textContent : parseFloat(cell.dataset.key ?? cell.textContent);
    };
    const rows = [...table.tBodies[0].rows].map((row) => [keyOf(row), row]);
    // A cell without a number goes last in both directions.
    rows.sort(([a], [b]) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b)));
    table.tBodies[0].append(...rows.map(([, row]) => row));
  });
}
