// The rows are in the page, so it reads without scripts. With them, only a few are laid out.
const byId = (id) => document.getElementById(id);
const table = byId("columns");
const body = table.tBodies[0];
const headers = Array.from(table.tHead.rows[0].cells);
const page = Number(table.dataset.page);
const rows = Array.from(body.rows, (row) => ({
  row,
  name: row.cells[0].textContent.toLowerCase(),
  evidence: row.lastElementChild.textContent.toLowerCase(),
}));
const byWords = new Intl.Collator(undefined, { numeric: true }).compare;
let limit = page;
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
  byId("more").hidden = found.length <= limit;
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

// The text also stays in view and selected, since a browser may deny the clipboard.
function copyList(button) {
  const box = byId("list");
  box.value = button.dataset.text;
  box.hidden = false;
  box.select();
  byId("copied").textContent = document.execCommand("copy") ? "Copied." : "Copy it from here.";
}

byId("filters").addEventListener("input", () => {
  limit = page;
  show();
});
byId("more").addEventListener("click", () => {
  limit += 10 * page;
  show();
});
for (const header of headers) {
  if (header.querySelector("button")) header.addEventListener("click", () => sortBy(header));
}
for (const button of byId("copy").querySelectorAll("button")) {
  button.addEventListener("click", () => copyList(button));
}
addEventListener("beforeprint", showForPrint);
addEventListener("afterprint", show);
const printing = matchMedia("print");
const showForMedium = () => (printing.matches ? showForPrint() : show());
printing.addEventListener("change", showForMedium);
byId("filters").hidden = false;
byId("copy").hidden = false;
showForMedium();
