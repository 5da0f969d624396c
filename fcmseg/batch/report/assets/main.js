// What the page shows lives in the browser's history, so that going back or reloading keeps it.

let state = { search: "", only: "", sort: "status", descending: false, everything: false, viewed: null };
let openedFrom = null; // Where the focus returns when the viewer closes.

const rowNamed = (name) => study.rows.find((row) => row.name === name);

function show() {
  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("only").value = state.only;
  byId("everything").checked = state.everything;
  const [before, viewed] = [viewer.row, rowNamed(state.viewed)];
  if (viewed) return showViewer(viewed, listedRows(state));
  const cameFromTable = document.querySelector("tbody").contains(openedFrom) || !openedFrom;
  hideViewer();
  showTable(state);
  showPlots(state);
  if (before && cameFromTable) tableRows.get(before).querySelector("button").focus();
}

function change(changes, how = "replaceState") {
  state = { ...state, ...changes };
  try {
    history[how](state, "");
  } catch {
    // Browsers refuse a flood of changes, as from a key that is held down.
  }
  show();
}

function view(row, from) {
  openedFrom = from;
  change({ viewed: row.name }, "pushState");
}

function step(by) {
  const row = viewer.queue[viewer.queue.indexOf(viewer.row) + by];
  if (row) change({ viewed: row.name });
}

// A link to a section makes an entry without a state, and keeps the filter too.
addEventListener("popstate", (event) => change(event.state ?? { viewed: null }));

document.querySelector("main").addEventListener("click", ({ target }) => {
  const { row, sort } = target.closest("[data-row], [data-sort]")?.dataset ?? {};
  if (row) view(study.rows[row], target);
  if (sort) change({ sort, descending: sort === state.sort && !state.descending });
});
byId("search").oninput = ({ target }) => change({ search: target.value });
byId("only").onchange = ({ target }) => change({ only: target.value });
byId("everything").onchange = ({ target }) => change({ everything: target.checked });
byId("download").onclick = downloadTable;
byId("review").onclick = () => {
  const rows = listedRows(state);
  view(rows.find((row) => row.classes.length && !marks.of(row)) ?? rows[0], null);
};

byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("accept").onclick = () => toggleMark("accepted");
byId("reject").onclick = () => toggleMark("rejected");
byId("outlines").onchange = byId("fill").onchange = repaint;
byId("close").onclick = () => byId("viewer").close();
byId("viewer").onclose = ({ target }) => !target.open && state.viewed !== null && history.back();

const KEYS = { ArrowLeft: "previous", ArrowRight: "next", a: "accept", r: "reject", o: "outlines", f: "fill" };
addEventListener("keydown", (event) => {
  const control = KEYS[event.key] ?? KEYS[event.key?.toLowerCase()];
  if (!viewer.row || !control || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) byId(control).click();
});

byId("everything").parentNode.hidden = study.columns.every((column) => column.isMain);
showTally();
change(history.state ?? {});
