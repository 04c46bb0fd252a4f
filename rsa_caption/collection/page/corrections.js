// Corrections are sent one at a time, in order, while the user goes on to the next photo.
const unsaved = new Map(); // an item's id -> text that the output does not have yet
const undoable = []; // each saved correction's item, as it was before and after
let saving = Promise.resolve();
let waiting = 0;

function enqueue(task) {
  waiting += 1;
  saving = saving.then(task).finally(() => {
    waiting -= 1;
    byId("undo").hidden = undoable.length === 0;
  });
}

function correct(card, typed) {
  const text = typed.trim();
  if (!text) {
    warn(`Not saved: the text for ${card.item.photo.name} is empty.`);
    return false;
  }
  unsaved.set(card.item.id, text);
  card.box.value = text;
  card.hasNewTyping = false;
  card.state.textContent = "Saving…";
  enqueue(async () => {
    const before = card.item;
    const isEdited = text !== before.caption || before.status === "edited";
    const status = isEdited ? "edited" : "approved";
    const isSettled = before.filters.includes("reviewed") && before.status !== "rejected";
    if (text === before.caption && isSettled) return settle(before, before, text);
    const after = await send(before, text, status);
    if (after) undoable.push({ before, after });
  });
  return true;
}

function approve(card) {
  if (correct(card, card.box.value)) move(card, 1);
}

function undo() {
  enqueue(async () => {
    if (!undoable.length) return say("There is nothing to undo.");
    const { before, after } = undoable.pop();
    if (!(await send(after, before.caption, before.status))) return;
    say(`Undone: ${before.photo.name}`);
    if (cards.has(before.id)) select(cards.get(before.id));
    else go({ at: before.id });
  });
}

// Returns the saved item, or nothing if it was refused.
async function send(item, caption, status) {
  try {
    const saved = await source.save({ id: item.id, seen: item.caption, caption, status });
    settle(item, saved, caption);
    say(`Saved: ${item.photo.name}`);
    if (!unsaved.size) warn("");
    return saved;
  } catch (error) {
    if (error.item) settle(item, error.item); // someone else's correction, which the box does not show
    warn(`Not saved: ${item.photo.name}. ${error.message}`);
    if (cards.has(item.id)) cards.get(item.id).state.textContent = "Not saved";
  }
}

// Shows an item as the output now has it. What was typed after `sent` stays in the box.
function settle(before, after, sent) {
  if (unsaved.get(after.id) === sent) unsaved.delete(after.id);
  cards.get(after.id)?.show(after);
  for (const card of cards.values()) {
    if (card.item.rival?.id === after.id) card.rivalCaption.textContent = after.caption;
  }
  recount(before.filters, after.filters);
}

byId("undo").onclick = undo;
addEventListener("beforeunload", (event) => {
  if (waiting || unsaved.size) event.preventDefault();
});
