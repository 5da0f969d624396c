// The viewer: one result at a time, to judge and to mark.

const viewer = { row: null, queue: [], painters: new Map() };
const SIDES = { LR: "the subject's right is on the right", PA: "the front is on the right" };

const resizing = new ResizeObserver((changes) => changes.forEach(({ target }) => viewer.painters.get(target)?.()));
const repaint = () => viewer.painters.forEach((paint) => paint());

// `listed` are the rows to step through. They stay as they are until the viewer closes.
function showViewer(row, listed) {
  if (!byId("viewer").open) {
    viewer.queue = listed.includes(row) ? listed : study.rows;
    byId("viewer").showModal();
  }
  if (viewer.row === row) return;
  viewer.row = row;
  byId("viewer-name").replaceChildren(row.name, " ", element("span", { class: "quiet" }, row.input));
  byId("viewer-remarks").replaceChildren(...listItems(row.remarks));
  byId("viewer-notes").replaceChildren(...listItems(row.notes));
  const figures = Object.entries(row.cells).map(([place, [text]]) =>
    element("div", {}, element("dt", {}, study.columns[place].label), element("dd", { class: "number" }, text)),
  );
  byId("viewer-figures").replaceChildren(...figures);
  showMark();
  showPictures(row);
}

function hideViewer() {
  viewer.row = null;
  byId("viewer").close();
}

function showMark() {
  const { row, queue } = viewer;
  const mark = marks.of(row);
  const caution = "This browser cannot keep marks: download the table before you leave.";
  byId("viewer-state").replaceChildren(
    `${queue.indexOf(row) + 1} of ${queue.length} · `,
    element("b", { "data-status": row.status }, row.status),
    " · ",
    element("b", { "data-mark": mark }, mark || "unmarked"),
    marks.unsaved.size ? element("span", { class: "caution" }, ` ${caution}`) : "",
  );
  byId("accept").setAttribute("aria-pressed", mark === "accepted");
  byId("reject").setAttribute("aria-pressed", mark === "rejected");
}

function toggleMark(mark) {
  marks.set(viewer.row, marks.of(viewer.row) === mark ? "" : mark);
  showMark();
}

async function showPictures(row) {
  // Another result's picture must not stand under this one's name, even for a moment.
  byId("stacks").style.visibility = "hidden";
  const stacks = await stacksOf(row);
  if (viewer.row !== row) return;
  resizing.disconnect();
  viewer.painters.clear();
  const hasLabels = stacks.some((stack) => stack.labels);
  byId("outlines").disabled = byId("fill").disabled = !hasLabels;
  byId("legend").replaceChildren(...(hasLabels ? row.classes.map((one, place) => legendItem(one, outlineColor(place + 1, row.paints))) : []));
  if (byId("stacks").contains(document.activeElement)) byId("viewer-name").focus();
  const lack = row.classes.length ? "This result has no picture: save it with the preview map." : "There is no result.";
  byId("stacks").replaceChildren(...(stacks.length ? stacks.map((stack) => stackFigure(row, stack)) : [lack]));
  byId("stacks").style.visibility = "";
}

function legendItem([name, color], outline) {
  const swatch = element("i");
  swatch.style.borderColor = `rgb(${outline})`;
  swatch.style.background = color ?? swatch.style.borderColor;
  return element("li", {}, swatch, name);
}

function stackFigure(row, stack) {
  const count = stack.shape[0];
  const slices = element("div", { class: "slices" });
  slices.style.setProperty("--aspect", stack.aspect);
  for (let slice = 0; slice < count; slice++) {
    const what = count > 1 ? `${stack.name} slice ${slice + 1} of ${count}` : stack.name || "picture";
    const canvas = element("canvas", { role: "img", "aria-label": `${row.name}: ${what}` });
    const button = element("button", { "aria-pressed": false, title: "Enlarge" }, canvas);
    button.onclick = () => button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") !== "true");
    viewer.painters.set(canvas, () =>
      drawSlice(canvas, stack, slice, {
        outlines: byId("outlines").checked,
        fill: byId("fill").checked,
        paints: row.paints,
      }),
    );
    resizing.observe(canvas);
    slices.append(button);
  }
  const remark = stack.labels ? SIDES[stack.sides] : "for outlines, segment it again with the preview map";
  return element("figure", {}, element("figcaption", {}, [stack.name, remark].filter(Boolean).join(": ")), slices);
}
