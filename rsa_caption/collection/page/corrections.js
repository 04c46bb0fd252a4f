// Corrections are sent one at a time, in order, while the user goes on to the next photo.
const unsaved = new Map(); // an item's id -> text that the store does not have yet
const sending = new Set(); // the ids of the items that are on their way
const failures = new Map(); // an item's id, or "" for no one item -> why something was not done
const undoable = []; // each saved change: its number, what it was, and the item that it was made on
let queue = Promise.resolve();
let waiting = 0;

const say = (text) => (byId("done").textContent = text);

function warn(id, text) {
  failures.delete(id);
  if (text) failures.set(id, text);
  byId("alert").textContent = [...failures.values()].at(-1) ?? "";
  cards.get(id)?.show();
}

function enqueue(task) {
  waiting += 1;
  byId("items").ariaBusy = "true";
  queue = queue
    .then(task)
    .catch((error) => warn("", error.message))
    .finally(() => {
      waiting -= 1;
      byId("items").ariaBusy = String(waiting > 0);
      byId("undo").hidden = undoable.length === 0;
    });
}

const correctionOf = (item, caption, status) => ({ id: item.id, seen: item.caption, reasons: item.reasons, caption, status });

// Shows the items as the store now has them.
function settle(changed) {
  for (const item of changed) items.set(item.id, item);
  const names = new Set(changed.map((item) => item.photo.name));
  for (const card of cards.values()) {
    if (names.has(card.item.photo.name) || names.has(card.item.rival?.name)) card.show();
  }
  drawCounts();
}

async function send(address, sent) {
  try {
    const answer = await ask(address, sent);
    if (answer.change === knownChange + 1) knownChange += 1; // or else someone else has saved too
    settle(answer.items);
    warn("", null);
    return answer;
  } catch (error) {
    if (error.item) settle([error.item]); // someone else's correction
    throw error;
  }
}

function save(card, text, status) {
  const { id, name } = card;
  unsaved.set(id, text);
  sending.add(id);
  card.hasNewTyping = false;
  warn(id, null);
  enqueue(async () => {
    const item = items.get(id);
    const isEdited = text !== item.caption || item.status === "edited";
    const decision = status === "approved" && isEdited ? "edited" : status;
    let failure = null;
    try {
      if (!(item.isReviewed && text === item.caption && decision === item.status)) {
        const answer = await send("corrections", { corrections: [correctionOf(item, text, decision)] });
        const others = answer.items.length - 1; // of the photo's rows, which share the decision
        const what = `${capitalised(decision)}: ${name}${others ? `, and ${counted(others, "more row")} of it` : ""}`;
        undoable.push({ change: answer.change, what, id });
        say(what);
      }
      if (unsaved.get(id) === text) unsaved.delete(id); // what was typed since stays in the box
    } catch (error) {
      failure = `Not saved: ${name}. ${error.message}`;
    }
    sending.delete(id);
    warn(id, failure);
  });
}

// Returns whether there was a text to save.
function saveText(card, typed) {
  const isEmpty = ["", card.item.frame.join("").trim()].includes(typed.trim());
  if (isEmpty) warn(card.id, `Not saved: ${card.name} has no text. Write one, or choose Reject or Decorative.`);
  else save(card, typed.trim(), "approved");
  return !isEmpty;
}

function decide(card, text, status) {
  card.hasNewTyping = false;
  card.element.focus({ preventScroll: true });
  save(card, text, status);
  moveOn(card);
}

function approve(card) {
  const { caption, status } = card.item;
  if (status === "decorative" && !card.box.value) decide(card, "", status);
  else if (!caption && !unsaved.has(card.id)) card.edit();
  else if (saveText(card, card.box.value)) moveOn(card);
}

function dropTyping(card) {
  unsaved.delete(card.id);
  card.element.focus({ preventScroll: true });
  warn(card.id, null);
}

function undo() {
  enqueue(async () => {
    if (!undoable.length) return say("There is nothing to undo.");
    const { change, what, id } = undoable.pop();
    await send("undo", { change });
    say(`Undone. ${what}`);
    if (id) reveal(id);
  });
}

// Takes in what a run, a spreadsheet or another tab has changed, unless the user is at work.
function refresh() {
  enqueue(async () => {
    const answer = await ask(`items?since=${knownChange}`);
    warn("", null);
    if (!answer.items || unsaved.size || document.activeElement.matches("textarea, dialog *")) return;
    knownChange = answer.change;
    const known = new Set(items.keys());
    takeItems(answer.items);
    redraw(known);
  });
}

byId("undo").onclick = undo;
addEventListener("beforeunload", (event) => {
  if (unsaved.size) event.preventDefault();
});
