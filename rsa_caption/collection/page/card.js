// One photo, with its rival and its texts. Users' text enters only as text nodes and attribute values.
const REASONS = new Map([
  ["copy", "Not distinct: the rival is a copy of this photo."],
  ["same caption", "Not distinct: the rival has the same text."],
  ["fits a rival", "Not distinct: the text also fits the rival."],
  ["unfamiliar", "The model has not learnt from photos like this one, so its text is a guess."],
  ["truncated", "The text was cut short to fit the limit."],
  ["speaker unsure", "The model was unsure of this text, so it may well be false."],
  ["unconfirmed text", "It quotes a name or writing that may not be in the photo."],
  ["does not fit", "The text seems not to describe this photo."],
  ["wrong language", "The text is not in the language that was asked for."],
  ["not a photo", "This is a chart, logo, sign or page of text: write what it means."],
  ["photo replaced", "The photo was replaced after this text was written."],
  ["row changed", "Its row in your table changed after this text was reviewed."],
  ["conflict", "This text was changed in two places. Approve it, or take the other text below."],
  ["no longer listed", "The last run did not list this photo. Its reviewed text is kept."],
]);
const STATUSES = new Map([["machine", "Not reviewed"], ["approved", "Approved"], ["edited", "Edited"], ["rejected", "Rejected"]]);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// Runs of words that are in turn shared with another caption and their own.
function marked(runs) {
  const parts = runs.flatMap((run, n) => (run ? [n % 2 ? element("mark", {}, run) : run, " "] : []));
  return parts.slice(0, -1);
}

// A button that `keys.js` also presses for its key.
function keyButton(key, label, onclick) {
  const button = element("button", { onclick }, label, " ", element("kbd", {}, key));
  button.setAttribute("aria-keyshortcuts", key);
  return button;
}

class Card {
  constructor(item) {
    this.item = item;
    this.hasNewTyping = false; // since the box's text was last sent
    this.state = element("span", { className: "state" });
    this.notes = element("div", { className: "notes" });
    this.choices = element("dl", { className: "choices" });
    this.box = source.canSave ? this.editor() : element("p", { className: "caption" });
    this.element = element("article", { tabIndex: -1, ariaLabel: item.photo.name }, this.figures(), this.texts());
    this.show(item);
  }

  get photos() {
    return [this.item.photo, this.item.rival, ...this.item.others].filter(Boolean);
  }

  // Draws the parts that a correction changes.
  show(item) {
    this.item = item;
    this.state.textContent = STATUSES.get(item.status) ?? item.status;
    this.element.dataset.status = item.status;
    this.notes.replaceChildren(...notesOn(item));
    if (source.canSave) this.box.value = unsaved.get(item.id) ?? item.caption;
    else this.box.replaceChildren(...(item.caption ? marked(item.runs) : ["None"]));
    this.choices.replaceChildren(
      ...item.conflicting.flatMap((each) => this.choice("The other text", "O", each)),
      ...(item.literal ? this.choice("Literal (the photo seen alone)", "L", item.literal) : []),
      ...item.runnersUp.flatMap((each, n) => this.choice(`Runner-up ${n + 1}`, `${n + 1}`, each)),
    );
  }

  editor() {
    const box = element("textarea", { rows: 3, autocomplete: "off" });
    box.oninput = () => {
      this.hasNewTyping = true;
      if (box.value === this.item.caption) unsaved.delete(this.item.id);
      else unsaved.set(this.item.id, box.value);
    };
    box.onblur = () => {
      // The window loses the focus too when the user looks something up, halfway through a word.
      if (document.hasFocus() && this.hasNewTyping && unsaved.has(this.item.id)) correct(this, box.value);
    };
    return box;
  }

  picture(photo, size) {
    const missing = element("span", { className: "missing" }, "This photo cannot be shown.");
    const src = source.pictureAddress(photo.picture, size);
    if (!src) return missing;
    const image = element("img", { loading: "lazy", src, alt: `Enlarge ${photo.name}` });
    const onclick = () => enlarge(this.photos, this.photos.findIndex((each) => each.name === photo.name));
    const button = element("button", { className: "picture", title: photo.name, onclick }, image);
    if (size === "small") button.tabIndex = -1; // the arrow keys reach it from the enlarged photo
    image.onerror = () => button.replaceWith(missing);
    return button;
  }

  figures() {
    const { photo, rival } = this.item;
    const own = element("figure", {}, this.picture(photo, "medium"), element("figcaption", {}, "This photo"));
    if (!rival) return element("div", { className: "figures" }, own);
    const name = rival.id ? element("a", { href: addressOf({ at: rival.id }) }, rival.name) : rival.name;
    this.rivalCaption = element("q", { hidden: !rival.caption }, rival.caption);
    const about = element("figcaption", {}, "Rival: ", name, this.rivalCaption);
    const other = element("figure", { className: "rival" }, this.picture(rival, "medium"), about);
    return element("div", { className: "figures" }, own, other);
  }

  texts() {
    const { photo, columns, others } = this.item;
    const label = element("span", { className: "label" }, "Text to publish");
    const cells = columns.map(([name, cell]) => `${name}: ${cell}`).join(" · ");
    const lookAlikes = others.map((other) => element("li", {}, this.picture(other, "small")));
    return element(
      "div",
      { className: "texts" },
      element("div", { className: "heading" }, element("h2", {}, photo.name), this.state),
      cells && element("p", { className: "note cells", title: cells }, cells),
      element(source.canSave ? "label" : "div", {}, label, this.box),
      source.canSave && element("p", {}, keyButton("Enter", "Approve", () => approve(this))),
      this.notes,
      this.choices,
      others.length > 0 && element("h3", { className: "note" }, "Other look-alikes"),
      others.length > 0 && element("ul", {}, ...lookAlikes),
    );
  }

  choice(label, key, { text, runs }) {
    const name = element("dt", {}, label);
    if (text === this.item.caption) return [name, element("dd", { className: "note" }, "The same text.")];
    const take = () => {
      this.element.focus();
      correct(this, text);
    };
    const button = source.canSave && keyButton(key, "Take", take);
    return [name, element("dd", {}, element("span", {}, ...marked(runs)), button)];
  }
}

function notesOn(item) {
  const warning = (text) => element("p", { className: "warning" }, text);
  const note = (text) => element("p", { className: "note" }, text);
  const notes = item.reasons.map((reason) => warning(REASONS.get(reason) ?? `Look at this one: ${reason}.`));
  if (item.error) notes.push(warning(`Failed: ${item.error}`));
  if (item.rival && item.probability !== null) {
    const verdict = item.filters.includes("indistinct") ? "" : "Distinct, which does not mean true. ";
    const percent = Math.round(100 * item.probability);
    notes.push(note(`${verdict}A model that reads the text is ${percent}% likely to pick this photo.`));
  }
  if (item.status === "edited" && notes.length) notes.unshift(note("Of the model's text, before it was edited:"));
  return notes;
}
