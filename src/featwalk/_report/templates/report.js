// The rows are in the page, so it reads without scripts, and the browser's Find reaches them.
const byId = (id) => document.getElementById(id);
const table = byId("columns");
const body = table.tBodies[0];
const headers = Array.from(table.tHead.rows[0].cells);
const limit = Number(table.dataset.shown);
const rows = Array.from(body.rows, (row) => ({
  row,
  name: row.cells[0].textContent.toLowerCase(),
  evidence: row.lastElementChild.textContent.toLowerCase(),
}));
const byWords = new Intl.Collator(undefined, { numeric: true }).compare;
let sorted = rows;

function show() {
  const query = byId("search").value.trim().toLowerCase();
  const status = byId("status").value;
  const closeness = ({ name }) => (name === query) + name.includes(query);
  const found = sorted
    .filter(({ row }) => !status || row.className === status)
    .filter(({ name, evidence }) => name.includes(query) || evidence.includes(query))
    .sort((one, other) => closeness(other) - closeness(one));
  body.replaceChildren(...found.slice(0, limit).map(({ row }) => row));
  byId("count").textContent = `${body.rows.length} of ${found.length} shown`;
  const rest = found.slice(limit).map(({ row }) => row.cells[0].textContent);
  byId("left-out").textContent = rest.length ? `Search above for these: ${rest.join(", ")}` : "";
}

// Figures sort from the greatest down at first, and words from A. Empty cells always come last.
function sortBy(header) {
  const isFigure = header.classList.contains("figure");
  const before = header.getAttribute("aria-sort");
  const ascends = before ? before === "descending" : !isFigure;
  const cellOf = ({ row }) => row.cells[header.cellIndex];
  const valueOf = (cell) => parseFloat(cell.dataset.value ?? cell.textContent);
  sorted = [...rows].sort((one, other) => {
    const [first, second] = [cellOf(one), cellOf(other)];
    const emptiness = !first.textContent - !second.textContent;
    if (emptiness || !first.textContent) return emptiness;
    const order = isFigure
      ? valueOf(first) - valueOf(second)
      : byWords(first.textContent, second.textContent);
    return ascends ? order : -order;
  });
  for (const each of headers) each.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascends ? "ascending" : "descending");
  show();
}

// Paper gets every kept or flagged column whatever the filters, and then as many others as fit.
function showForPrint() {
  const nPrinted = Number(table.dataset.printed);
  const printed = rows.filter(
    ({ row }, place) => place < nPrinted || row.className === "kept" || row.querySelector("mark"),
  );
  body.replaceChildren(...printed.map(({ row }) => row));
  const nLeftOut = rows.length - printed.length;
  byId("left-out").textContent = nLeftOut
    ? `${nLeftOut.toLocaleString("en")} more dropped columns are left out of this printout. ` +
      "The page itself lists them all."
    : "";
}

// The last header is not sorted by. A button's text would be missing from later printed pages.
for (const header of headers.slice(0, -1)) {
  header.tabIndex = 0;
  header.addEventListener("click", () => sortBy(header));
  header.addEventListener("keydown", ({ key }) => key === "Enter" && sortBy(header));
}
const printing = matchMedia("print");
const showForMedium = () => (printing.matches ? showForPrint() : show());
byId("filters").addEventListener("input", show);
addEventListener("beforeprint", showForPrint);
addEventListener("afterprint", show);
printing.addEventListener("change", showForMedium);
// After Back, the browser restores the filters only once the page has loaded.
addEventListener("pageshow", () => setTimeout(showForMedium));
byId("filters").hidden = false;
showForMedium();
