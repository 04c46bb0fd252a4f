// One photo, with its rival and its texts.
const CELLS_IN_SUMMARY = 3;
const lengthOf = (text) => [...text].length;
const folded = (text) => text.trim().toLowerCase();

// Every second part is marked.
const marked = (parts, tag = "mark") => parts.map((part, n) => (n % 2 && part ? element(tag, {}, part) : part));

// The template's text is the user's own, so no word of it is doubtful.
function withDoubtsMarked({ caption, doubtfulWords, frame: [before, after] }) {
  if (!doubtfulWords.length) return [caption];
  const start = caption.startsWith(before) ? before.length : 0;
  const end = caption.length - (caption.endsWith(after) ? after.length : 0);
  const parts = caption.slice(start, end).split(patternOf(doubtfulWords));
  return [caption.slice(0, start), ...marked(parts), caption.slice(end)];
}

class Card {
  constructor(id) {
    this.id = id;
    this.name = nameOf(this.item);
    this.hasNewTyping = false; // since the box's text was last sent
    this.state = element("span", { className: "state" });
    this.notes = element("div", { className: "notes" });
    this.text = element("p", { className: "text", ariaHidden: String(canSave) }); // behind the box, if there is one
    this.count = element("span", { className: "count", id: `count-${id}` });
    this.facts = element("span", { className: "facts" });
    this.cautions = element("div", { className: "cautions", ariaLive: "polite" });
    this.choices = element("dl", { className: "choices" });
    this.rivalText = element("q", {});
    this.box = canSave ? this.editor() : null;
    this.element = element("article", { tabIndex: -1, ariaLabel: this.name }, this.texts(), this.figures());
    this.element.addEventListener("focusin", () => remember(this));
    this.show();
  }

  get item() {
    return items.get(this.id);
  }

  get photos() {
    return [this.item.photo, this.item.rival, ...this.item.others].filter(Boolean);
  }

  // Draws the parts that a correction changes.
  show() {
    const { item } = this;
    const state = failures.has(this.id) ? "Not saved" : sending.has(this.id) ? "Saving" : stateOf(item);
    this.state.textContent = this.element.dataset.state = state;
    this.element.classList.toggle("reviewed", item.isReviewed);
    this.notes.replaceChildren(...warningsOf(item).map((text) => element("p", { className: "warning" }, text)));
    this.rivalText.textContent = rivalOf(item)?.caption ?? "";
    if (this.shownChoices !== item.choices) this.choices.replaceChildren(...item.choices.map((each) => this.choice(each)));
    this.shownChoices = item.choices;
    if (this.box) {
      const text = unsaved.get(this.id) ?? item.caption;
      if (text || document.activeElement !== this.box) this.box.value = text; // or else it keeps its template
      this.box.placeholder = item.status === "decorative" ? "Decorative: its alt text is empty" : "Write a text for this photo";
    }
    this.showText();
  }

  // Draws the parts that typing changes.
  showText() {
    const { item } = this;
    const text = this.box?.value ?? item.caption;
    const isAsSaved = text === item.caption;
    this.text.replaceChildren(...(isAsSaved ? withDoubtsMarked(item) : [text]));
    this.facts.replaceChildren(...(isAsSaved ? factsOf(item) : []).map((fact) => element("span", {}, fact)));

    const length = lengthOf(text.trim());
    const excess = length - (maxCharacters ?? Infinity);
    this.count.textContent = maxCharacters ? `${length} of ${maxCharacters} characters` : counted(length, "character");
    const twin = length && (!isAsSaved || isChanged(item)) && this.twinOf(folded(text));
    const cautions = [excess > 0 && `${counted(excess, "character")} over the limit.`, twin && `${twin.photo.name} has the same text.`];
    this.cautions.replaceChildren(...cautions.filter(Boolean).map((each) => element("p", { className: "warning" }, each)));
  }

  twinOf(text) {
    const { group, photo } = this.item;
    for (const other of items.values()) {
      if (other.group === group && other.photo.name !== photo.name && folded(other.caption) === text) return other;
    }
  }

  editor() {
    const box = element("textarea", { autocomplete: "off", dir: "auto", ariaLabel: `Text for ${this.name}` });
    box.setAttribute("aria-describedby", this.count.id);
    box.oninput = () => {
      this.hasNewTyping = true;
      if (box.value === this.item.caption) unsaved.delete(this.id);
      else unsaved.set(this.id, box.value);
      this.showText();
    };
    box.onfocus = () => {
      const [before, after] = this.item.frame;
      if (box.value || isChanged(this.item)) return;
      box.value = before + after; // a row with no text starts from its template
      box.setSelectionRange(before.length, before.length);
      this.showText();
    };
    box.onblur = () => {
      // The window loses the focus too when the user looks something up, halfway through a word.
      if (document.hasFocus() && this.hasNewTyping && unsaved.has(this.id)) saveText(this, box.value);
    };
    return box;
  }

  edit() {
    this.box.setSelectionRange(this.box.value.length, this.box.value.length);
    this.box.focus();
  }

  // `keys.js` presses the button for its key.
  button(label, key, onclick, { className = "", about = "" } = {}) {
    const hint = key && element("kbd", { className: key === "Enter" ? "" : "letter" }, key);
    const button = element("button", { className, onclick, ariaLabel: `${label} ${about}${this.name}` }, label, hint);
    button.dataset.key = key;
    return button;
  }

  actions() {
    const buttons = [
      this.button("Approve", "Enter", () => approve(this), { className: "primary" }),
      this.button("Reject", "X", () => decide(this, unsaved.get(this.id)?.trim() || this.item.caption, "rejected")),
      this.button("Decorative", "D", () => decide(this, "", "decorative")),
    ];
    // If the box lost the focus it would be saved, and the buttons could move before the click ends.
    return element("div", { className: "actions", onmousedown: (event) => event.preventDefault() }, ...buttons);
  }

  choice({ label, key, text, runs }) {
    const take = () => {
      this.element.focus({ preventScroll: true });
      saveText(this, text);
    };
    const words = marked(runs).flatMap((part) => (part ? [part, " "] : []));
    const button = canSave && this.button("Take", key, take, { about: `${label} for ` });
    return element("div", {}, element("dt", {}, label), element("dd", {}, element("span", { dir: "auto" }, ...words), button));
  }

  cells() {
    const columns = [...(hasGroups ? [["group", this.item.group]] : []), ...this.item.columns];
    if (!columns.length) return null;
    const pairs = (some) => some.map(([name, cell]) => element("div", {}, element("dt", {}, name), element("dd", {}, cell)));
    const first = element("dl", {}, ...pairs(columns.slice(0, CELLS_IN_SUMMARY)));
    const more = columns.slice(CELLS_IN_SUMMARY);
    const summary = element("summary", {}, counted(more.length, "more column"));
    const rest = more.length > 0 && element("details", {}, summary, element("dl", {}, ...pairs(more)));
    return element("div", { className: "cells" }, first, rest);
  }

  texts() {
    this.text.dir = "auto";
    return element(
      "div",
      { className: "texts" },
      element("div", { className: "heading" }, element("h2", {}, this.name), this.state),
      this.notes,
      element("div", { className: "field" }, this.text, this.box),
      element("p", { className: "measures" }, this.facts, this.count),
      this.cautions,
      canSave && this.actions(),
      this.choices,
      this.cells(),
    );
  }

  picture(photo, size) {
    const missing = element("span", { className: "picture missing" }, size === "small" ? "?" : "This photo cannot be shown.");
    const src = pictureAddress(photo, size);
    if (!src) return missing;
    const image = element("img", { loading: "lazy", src, alt: `Enlarge ${photo.name}` });
    const onclick = () => enlarge(this.photos, this.photos.findIndex((each) => each.name === photo.name));
    const button = element("button", { className: "picture", title: photo.name, onclick }, image);
    if (size === "small") button.tabIndex = -1; // the arrow keys reach it from the enlarged photo
    image.onerror = () => button.replaceWith(missing);
    return button;
  }

  figures() {
    const { photo, rival, others } = this.item;
    const row = rivalOf(this.item);
    const name = rival && element(row ? "a" : "span", { title: rival.name }, rival.name);
    if (row) name.href = addressOf({ at: row.id });
    const about = element("figcaption", {}, element("b", {}, "Rival "), name, this.rivalText);
    const lookAlikes = others.map((other) => element("li", {}, this.picture(other, "small")));
    return element(
      "div",
      { className: "figures" },
      element("figure", {}, this.picture(photo, "medium")),
      rival && element("figure", { className: "rival" }, this.picture(rival, "medium"), about),
      others.length > 0 && element("ul", { ariaLabel: "Other look-alikes" }, ...lookAlikes),
    );
  }
}
