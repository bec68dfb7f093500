// The rows are in the page, so it reads without scripts. With them, only a few are laid out.
const byId = (id) => document.getElementById(id);
const body = byId("columns").tBodies[0];
const page = Number(byId("columns").dataset.page);
const rows = Array.from(body.rows, (row) => ({
  row,
  name: row.cells[0].textContent.toLowerCase(),
  evidence: row.cells[3].textContent.toLowerCase(),
}));
let limit = page;

function show() {
  const query = byId("search").value.trim().toLowerCase();
  const status = byId("status").value;
  const closeness = ({ name }) => (name === query) + name.includes(query);
  const found = rows
    .filter(({ row }) => !status || row.className === status)
    .filter(({ name, evidence }) => name.includes(query) || evidence.includes(query))
    .sort((one, other) => closeness(other) - closeness(one));
  body.replaceChildren(...found.slice(0, limit).map(({ row }) => row));
  byId("count").textContent = `${body.rows.length} of ${found.length} shown`;
  byId("more").hidden = found.length <= limit;
}

byId("filters").addEventListener("input", () => {
  limit = page;
  show();
});
byId("more").addEventListener("click", () => {
  limit += 10 * page;
  show();
});
byId("filters").hidden = false;
show();
