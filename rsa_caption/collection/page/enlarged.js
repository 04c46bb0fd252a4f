// One photo over the whole page, with its look-alikes an arrow key away.
const dialog = byId("enlarged");

function enlarge(photos, index) {
  const photo = photos[index];
  dialog.querySelector("img").src = source.pictureAddress(photo.picture, "large") ?? "data:,";
  dialog.querySelector("p").textContent = `${index ? "Look-alike" : "This photo"}: ${photo.name}`;

  const step = (by) => enlarge(photos, (index + by + photos.length) % photos.length);
  const buttons = dialog.querySelector("form");
  buttons.previous.onclick = () => step(-1);
  buttons.next.onclick = () => step(1);
  dialog.onkeydown = (event) => {
    event.stopPropagation();
    if (event.key === "ArrowLeft") step(-1);
    if (event.key === "ArrowRight") step(1);
    if (event.key.toUpperCase() === "Z") dialog.close();
  };
  if (!dialog.open) dialog.showModal();
}

dialog.querySelector("img").onclick = () => dialog.close();
