// The items, one for each row: from the report's own data, or from the server of `review`.
const byId = (id) => document.getElementById(id);
const { maxCharacters, report } = JSON.parse(byId("data").textContent);
const canSave = !report;
const items = new Map(); // by id. The order stays until a reload, so no card moves under its reader.
const rowsOfPhoto = new Map(); // a photo's name -> the ids of its rows
let knownChange = -1; // the store's latest change that the items show
let loads = 0;
let hasGroups = false;

// Users' text enters the page only through this, as text nodes and properties.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Lower comes first. A text with no stated chance leads if it is doubtful, and otherwise follows.
function rankOf(item) {
  if (item.isReviewed) return 3;
  if (item.chance !== null) return item.chance;
  if (item.reasons.length) return -2;
  return item.error ? -1 : 2;
}

function takeItems(all) {
  const ids = new Set(all.map((item) => item.id));
  for (const id of items.keys()) if (!ids.has(id)) items.delete(id);
  for (const item of all.toSorted((a, b) => rankOf(a) - rankOf(b))) items.set(item.id, item);
  rowsOfPhoto.clear();
  for (const { id, photo } of all) {
    if (!rowsOfPhoto.has(photo.name)) rowsOfPhoto.set(photo.name, []);
    rowsOfPhoto.get(photo.name).push(id);
  }
  hasGroups = all.some((item) => item.group !== all[0].group);
  loads += 1;
}

// The rival's own row. A photo that was only a distractor has none.
function rivalOf(item) {
  const rows = (rowsOfPhoto.get(item.rival?.name) ?? []).map((id) => items.get(id));
  return rows.find((row) => row.group === item.group);
}

function nameOf(item) {
  const rows = rowsOfPhoto.get(item.photo.name);
  return rows?.length > 1 ? `${item.photo.name} (${rows.indexOf(item.id) + 1} of ${rows.length} rows)` : item.photo.name;
}

function pictureAddress({ picture }, size) {
  if (picture === null) return null;
  if (!report) return `pictures/${size}/${picture}?load=${loads}`; // a run may have found it replaced
  return report.thumbnails[picture] ? `data:image/webp;base64,${report.thumbnails[picture]}` : null;
}

async function ask(address, sent) {
  const options = sent && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(sent) };
  const response = await fetch(address, options).catch(() => {
    throw new Error("rsa-caption review is no longer running. Start it again, and open its new address.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { item: answer.item });
  return answer;
}
