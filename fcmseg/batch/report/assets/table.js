// The table: a row for each input, to search, filter and sort.

const STATUSES = ["failed", "outdated", "missing", "unusual", "not compared", "usual"];
const MARKS = ["accepted", "rejected", "unmarked"];
const collator = new Intl.Collator("en", { numeric: true });

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const searchable = new Map(
  study.rows.map((row) => [row, folded([row.name, row.input, ...row.remarks, ...row.notes].join("\n"))]),
);

function matches(row, search, only) {
  if (only && only !== row.status && only !== (marks.of(row) || "unmarked")) return false;
  // A path, as the command prints it, is found by its last part: the report holds no folders.
  const whole = folded(search).trim();
  const last = whole.split(/[/\\]/).findLast(Boolean) ?? "";
  const text = searchable.get(row);
  return text.includes(last) || whole.split(/\s+/).every((word) => text.includes(word));
}

function sortKey(row, column) {
  if (column === "name") return row.name;
  if (column === "status") return STATUSES.indexOf(row.status) + 1 / (2 + row.weight);
  if (column === "review") return marks.of(row) || undefined;
  return row.cells[column]?.[1];
}

// The rows to show, in their order. Empty cells come last, in either direction.
function listedRows({ search, only, sort, descending }) {
  const keyed = study.rows.filter((row) => matches(row, search, only)).map((row) => [sortKey(row, sort), row]);
  keyed.sort(([a], [b]) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return (typeof a === "number" ? a - b : collator.compare(a, b)) * (descending ? -1 : 1);
  });
  return keyed.map(([, row]) => row);
}

const tableRows = new Map();
let tableHasEverything;

function buildTable(everything) {
  const columns = shownColumns(everything);
  const heading = (key, label, attributes) =>
    element("th", { scope: "col", ...attributes }, element("button", { "data-sort": key }, label));
  const headings = [
    ...["name", "status", "review"].map((key) => heading(key, key)),
    ...columns.map((place) => heading(place, study.columns[place].label, { class: "figure" })),
  ];
  document.querySelector("thead").replaceChildren(element("tr", {}, ...headings));
  for (const row of study.rows) {
    const remarks = element("ul", { class: "remarks", "data-status": row.status }, ...listItems(row.remarks));
    const cells = [
      element("th", { scope: "row", title: row.input }, element("div", {}, nameButton(row), remarks)),
      element("td", { "data-status": row.status }, row.status),
      element("td", { "data-mark": "" }),
      ...columns.map((place) => element("td", { class: "number" }, row.cells[place]?.[0] ?? "")),
    ];
    tableRows.set(row, element("tr", {}, ...cells));
  }
  tableHasEverything = everything;
}

function showTable(state) {
  if (tableHasEverything !== state.everything) buildTable(state.everything);
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = state.descending ? "descending" : "ascending";
    button.parentNode.setAttribute("aria-sort", button.dataset.sort === state.sort ? direction : "none");
  }
  const rows = listedRows(state);
  for (const row of rows) {
    const cell = tableRows.get(row).querySelector("[data-mark]");
    cell.textContent = cell.dataset.mark = marks.of(row);
  }
  document.querySelector("tbody").replaceChildren(...rows.map((row) => tableRows.get(row)));
  byId("scroller").hidden = byId("review").disabled = !rows.length;
  byId("count").className = rows.length ? "" : "caution";
  byId("count").textContent = rows.length
    ? `${rows.length} of ${study.rows.length} shown.`
    : `No result matches${state.search.trim() && ` “${state.search.trim()}”`}.`;
}

function showTally() {
  const counts = STATUSES.map((status) => [status, study.rows.filter((row) => row.status === status).length]);
  const present = counts.filter(([, count]) => count);
  const words = present.flatMap(([status, count], i) => [
    i ? ", " : "",
    element("b", { "data-status": status }, `${count} ${status}`),
  ]);
  byId("tally").append(`${study.rows.length} input${study.rows.length > 1 ? "s" : ""}: `, ...words);
  const choices = [...present.map(([status]) => status), ...MARKS];
  byId("only").append(new Option("Show all", ""), ...choices.map((one) => new Option(`Only ${one}`, one)));
}
