// Draws a result's slices, with its labels over them. Their form is in render/preview_file.py.

// All of these show on both black and white, unlike a class's own color on its own pixels.
const FIRST_COLORS = [
  [0, 210, 235], [255, 90, 20], [40, 100, 255], [40, 200, 70], [240, 40, 220], [245, 205, 0],
];
const FILL_OPACITY = 110;
const LARGEST_CANVAS = 2000;

// Classes that were painted keep their paints.
function outlineColor(label, paints) {
  const channel = (turn) => Math.round(140 + 115 * Math.cos(2.4 * label + turn));
  return paints[label - 1] ?? FIRST_COLORS[label - 1] ?? [0, 2.1, 4.2].map(channel);
}

async function unpacked(stack) {
  const picture = new Image();
  picture.src = `data:image/${stack.format};base64,${stack.picture}`;
  await picture.decode();
  if (!stack.labels) return { ...stack, picture, labels: null };
  const packed = new Blob([Uint8Array.from(atob(stack.labels), (letter) => letter.charCodeAt(0))]);
  const bytes = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const isWide = bytes.byteLength > stack.shape[0] * stack.shape[1] * stack.shape[2];
  return { ...stack, picture, labels: isWide ? new Uint16Array(bytes) : new Uint8Array(bytes) };
}

// The stacks of a result; none if it has no picture, or a damaged one.
async function stacksOf(row) {
  if (document.readyState === "loading") {
    await new Promise((resolve) => addEventListener("DOMContentLoaded", resolve)); // They come last.
  }
  const stored = row.picture && byId(row.picture);
  return stored ? Promise.all(JSON.parse(stored.textContent).map(unpacked)).catch(() => []) : [];
}

// At the screen's resolution, so that an outline stays thin however large the slice is shown.
function drawSlice(canvas, stack, slice, how) {
  const [, rows, columns] = stack.shape;
  const scale = Math.min(devicePixelRatio, LARGEST_CANVAS / Math.max(canvas.clientWidth, canvas.clientHeight));
  const width = (canvas.width = Math.max(Math.round(canvas.clientWidth * scale), 1));
  const height = (canvas.height = Math.max(Math.round(canvas.clientHeight * scale), 1));
  const context = canvas.getContext("2d");
  context.drawImage(stack.picture, 0, slice * rows, columns, rows, 0, 0, width, height);
  if (!stack.labels || !(how.outlines || how.fill)) return;
  const labels = stack.labels.subarray(slice * rows * columns);
  const layer = new OffscreenCanvas(width, height);
  layer.getContext("2d").putImageData(overlay(labels, rows, columns, width, height, how), 0, 0);
  context.drawImage(layer, 0, 0);
}

// A boundary takes the color of the higher of its two classes.
function overlay(labels, rows, columns, width, height, { outlines, fill, paints }) {
  const image = new ImageData(width, height);
  const reach = Math.max(Math.floor(devicePixelRatio), 1);
  const sources = (count, length) =>
    Int32Array.from({ length: length + reach }, (_, i) => Math.min(((i + 0.5) * count) / length, count - 1));
  const [xs, ys] = [sources(columns, width), sources(rows, height)];
  const colors = [];
  for (let y = 0; y < height; y++) {
    const [line, lower] = [ys[y] * columns, ys[y + reach] * columns];
    for (let x = 0; x < width; x++) {
      const here = labels[line + xs[x]];
      const right = labels[line + xs[x + reach]];
      const below = labels[lower + xs[x]];
      const isEdge = outlines && (here !== right || here !== below);
      const label = isEdge ? Math.max(here, right, below) : fill ? here : 0;
      if (!label) continue;
      const at = 4 * (y * width + x);
      image.data.set((colors[label] ??= outlineColor(label, paints)), at);
      image.data[at + 3] = isEdge ? 255 : FILL_OPACITY;
    }
  }
  return image;
}
