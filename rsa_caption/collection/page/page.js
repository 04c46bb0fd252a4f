// Names and captions enter the page only as text nodes and attribute values.
const PER_PAGE = 50;
const REASONS = { "copy": "a copy of", "same caption": "the same caption as", "fits a rival": "it also fits" };
const byId = (id) => document.getElementById(id);
const { items, thumbnails } = JSON.parse(byId("data").textContent);
const controls = byId("controls");
const grouped = items.some((item) => item.group !== items[0].group);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function picture([name, index], className = "") {
  const src = "data:image/webp;base64," + thumbnails[index];
  return element("img", { src, alt: name, title: name, className });
}

function marked(runs) {
  const words = runs.flatMap((run, n) => (run ? [n % 2 ? element("mark", {}, run) : run, " "] : []));
  return element("dd", {}, ...words.slice(0, -1));
}

function card(item) {
  const text = element("div", {}, element("h2", {}, item.picture[0]));
  const columns = [...(grouped ? [["group", item.group]] : []), ...item.columns];
  if (columns.length) {
    text.append(element("p", { className: "note" }, columns.map((pair) => pair.join(": ")).join(", ")));
  }
  if (item.error) {
    text.append(element("p", { className: "warning" }, "Failed: " + item.error));
    return element("article", {}, text);
  }
  const verdict = item.reason ? `Not distinct: ${REASONS[item.reason]} ${item.rival}` : "Distinct";
  const chance = `The listener gives this photo ${Math.round(100 * item.probability)}%`;
  const rivals = item.rivals.map((rival) =>
    element("li", {}, picture(rival, item.reason && rival[0] === item.rival ? "rival" : "")));
  text.append(
    element("dl", {}, element("dt", {}, "Caption"), marked(item.caption), element("dt", {}, "Literal"), marked(item.literal)),
    element("p", { className: item.reason ? "warning" : "note" },
      `${verdict}. ${chance}.${item.truncated ? " The caption was cut short." : ""}`),
    element("ul", { ariaLabel: "Look-alikes" }, ...rivals),
  );
  return element("article", {}, picture(item.picture), text);
}

function searchText(item) {
  const parts = [item.picture[0], item.group, ...(item.caption ?? []), ...item.columns.map((pair) => pair[1])];
  return (item.text ??= parts.filter(Boolean).join(" ").toLowerCase());
}

const having = (field) => items.filter((item) => field === "all" || item[field]);

function show(wanted) {
  const find = controls.find.value.trim().toLowerCase();
  const found = having(controls.show.value).filter((item) => searchText(item).includes(find));
  const pages = Math.max(1, Math.ceil(found.length / PER_PAGE));
  const page = Math.min(Math.max(1, Math.floor(wanted) || 1), pages);
  const first = (page - 1) * PER_PAGE;
  const shown = found.slice(first, first + PER_PAGE);
  byId("items").replaceChildren(...shown.map(card));
  byId("status").textContent = shown.length
    ? `${first + 1} to ${first + shown.length} of ${found.length}. Words that differ from the other caption are marked.`
    : "No photo matches.";
  Object.assign(byId("page"), { value: page, max: pages });
  byId("pages").textContent = pages;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
}

function turn(by) {
  show(byId("page").valueAsNumber + by);
  byId("status").focus();
  scrollTo(0, 0);
}

for (const radio of controls.show) radio.nextElementSibling.textContent = `(${having(radio.value).length})`;
controls.oninput = () => show(1);
controls.onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
byId("page").onchange = () => turn(0);
show(1);
