// The keyboard. Outside the boxes, single keys act on the current card.
function onKeyInBox(event, card) {
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    approve(card);
  } else if (event.key === "Escape") {
    unsaved.delete(card.item.id);
    card.show(card.item);
    card.element.focus();
  }
}

function actionFor(key, card) {
  if (key === "/") return () => controls.find.select();
  if (key === "U" && source.canSave) return undo;
  if (!card) return null;
  if (key === "J") return () => move(card, 1);
  if (key === "K") return () => move(card, -1);
  if (key === "Z") return () => enlarge(card.photos, 0);
  if (key === "R") return () => card.element.querySelector(".rival a")?.click();
  if (!source.canSave) return null;
  if (key === "ENTER") return () => approve(card);
  if (key === "E") {
    return () => {
      card.box.focus();
      card.box.setSelectionRange(card.box.value.length, card.box.value.length);
    };
  }
  const button = [...card.choices.querySelectorAll("button")].find((each) => each.ariaKeyShortcuts === key);
  return button && (() => button.click());
}

addEventListener("keydown", (event) => {
  const { target } = event;
  const key = event.key.toUpperCase();
  const card = byId("items").ariaBusy === "true" ? null : cards.get(listing?.at);
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "ENTER" && event.repeat) return event.preventDefault(); // a held key approves nothing unread
  if (target.matches("textarea")) return card && onKeyInBox(event, card);
  if (target.matches("input:not([type=radio])")) return;
  if (key === "ENTER" && !target.matches("article")) return; // it presses a button or follows a link
  const action = actionFor(key, card);
  if (action) {
    event.preventDefault();
    action();
  }
});
