// The keyboard and the pointer. No slip of either may change a text that the user has not read.
const letterKeys = byId("letter-keys"); // off at first, since people type on a card as if it were the box
letterKeys.checked = localStorage.getItem("letter keys") === "true";
letterKeys.onchange = () => localStorage.setItem("letter keys", letterKeys.checked);

function toFind() {
  controls.find.focus();
  controls.find.select();
}

// A key acts only on a text that is in view. Otherwise it brings the text into view.
const ifInView = (card, action) => (isInView(card.text) ? action : () => select(card));

function actionInBox(key, event) {
  if (key === "Enter" && !event.shiftKey) return ifInView(current, () => approve(current));
  if (key === "Escape") return () => dropTyping(current);
}

function actionOnCard(key, card) {
  if (key === "ArrowDown") return () => move(card, 1);
  if (key === "ArrowUp") return () => move(card, -1);
  if (key === " ") return () => enlarge(card.photos, 0);
  if (key === "Enter" && canSave) return ifInView(card, () => approve(card));
  if (key === "Escape" && canSave) return () => dropTyping(card);
}

function actionOfLetter(letter, card) {
  if (letter === "/") return toFind;
  if (letter === "U" && canSave) return undo;
  if (!card) return null;
  if (letter === "J") return () => move(card, 1);
  if (letter === "K") return () => move(card, -1);
  if (letter === "Z") return () => enlarge(card.photos, 0);
  if (letter === "R") return () => card.element.querySelector(".rival a")?.click();
  if (letter === "E" && canSave) return () => card.edit();
  const button = [...card.element.querySelectorAll("button")].find((each) => each.dataset.key === letter);
  return button && ifInView(card, () => button.click());
}

function actionFor(event) {
  const { key, target } = event;
  const isTyping = target.matches("textarea, input:is([type=search], [type=number])");
  if (event.ctrlKey || event.metaKey) {
    if (key === "f") return toFind; // the browser's own search would see only this page of the list
    return key === "z" && canSave && !isTyping && !event.shiftKey && undo;
  }
  if (target.matches("textarea")) return actionInBox(key, event);
  if (isTyping) return null;
  const isOnCard = current && target.matches("article, body");
  if (key.length > 1 || key === " ") return isOnCard && actionOnCard(key, current);
  if (letterKeys.checked) return actionOfLetter(key.toUpperCase(), current);
  if (!isOnCard || !canSave) return null;
  if (current.box.value || current.item.isReviewed) return () => say("To edit the text, press Tab or click it.");
  return ifInView(current, () => {
    current.edit(); // there is no text to spoil
    current.box.setRangeText(key, current.box.selectionStart, current.box.selectionStart, "end");
    current.box.oninput();
  });
}

addEventListener("keydown", (event) => {
  if (event.altKey || event.isComposing || event.target.closest("dialog")) return;
  followScrolling();
  const action = actionFor(event);
  const isHeld = event.repeat && ["ENTER", "X", "D"].includes(event.key.toUpperCase());
  if (action || (isHeld && event.key === "Enter")) event.preventDefault();
  if (action && !isHeld) action();
});

// A decision brings the next card under the pointer, where the rest of a double click would land.
const DOUBLE_CLICK = { milliseconds: 500, pixels: 16 };
let lastClick = null;

function isRepeated(click) {
  if (click.detail !== 1 || !lastClick) return click.detail > 1; // a key's click has 0; a tap may always have 1
  const distance = Math.hypot(click.clientX - lastClick.clientX, click.clientY - lastClick.clientY);
  return click.timeStamp - lastClick.timeStamp < DOUBLE_CLICK.milliseconds && distance < DOUBLE_CLICK.pixels;
}

function ignoreRepeatedClick(click) {
  if (click.target.closest("article button") && isRepeated(click)) click.stopPropagation();
  lastClick = click;
}
addEventListener("click", ignoreRepeatedClick, { capture: true });
