// Find and replace, over the texts of the list. It is one change, so one undo takes it back.
const PREVIEWED = 200;
const replacing = byId("replacing");

// Each text that would change: its item, its new text, and its parts, of which every second is a match.
function replacements() {
  const { sought, substitute, whole, exact } = replacing.elements;
  if (!sought.value) return [];
  const pattern = patternOf([sought.value], { isWhole: whole.checked, matchesCase: exact.checked });
  const substituteFor = (match) => {
    const startsSentence = match !== sought.value && match === capitalised(sought.value);
    return startsSentence ? capitalised(substitute.value) : substitute.value;
  };
  return listed.flatMap((id) => {
    const item = items.get(id);
    const parts = item.caption.split(pattern);
    if (parts.length === 1 || item.status === "rejected" || unsaved.has(id)) return [];
    let text = item.caption.replace(pattern, substituteFor).trim();
    if (!substitute.value) text = text.replace(/ +([ .,])/g, "$1"); // a deleted word leaves no gap
    return text && text !== item.caption ? [{ item, text, parts }] : [];
  });
}

function preview() {
  const all = replacements();
  const lines = all.slice(0, PREVIEWED).map(({ text, parts }) => {
    return element("li", {}, element("p", {}, ...marked(parts, "del")), element("p", {}, text));
  });
  if (all.length > PREVIEWED) lines.push(element("li", {}, `And ${counted(all.length - PREVIEWED, "more text")}.`));
  byId("preview").replaceChildren(...lines);
  byId("scope").textContent = counted(listed.length, "listed text");
  Object.assign(replacing.elements.apply, { disabled: !all.length, textContent: `Replace in ${counted(all.length, "text")}` });
}

byId("show-replace").onclick = () => {
  enqueue(() => {
    preview();
    openDialog(replacing.parentElement);
    replacing.elements.sought.select();
  });
};
replacing.oninput = preview;
replacing.elements.cancel.onclick = () => replacing.parentElement.close();
replacing.onsubmit = () => {
  const corrections = replacements().map(({ item, text }) => correctionOf(item, text, "edited"));
  const what = `Replaced “${replacing.elements.sought.value}” in ${counted(corrections.length, "text")}`;
  enqueue(async () => {
    const answer = await send("corrections", { corrections, unread: true }).catch((error) => {
      throw new Error(`Nothing was replaced. ${error.item ? `${nameOf(error.item)} was changed elsewhere. Try again.` : error.message}`);
    });
    undoable.push({ change: answer.change, what });
    say(what);
  });
};
