// The dialogs. Each is a step in the browser's history, so Back closes it and changes nothing else.
function openDialog(dialog) {
  if (dialog.open) return;
  history.pushState({ hasDialog: true }, "");
  dialog.onclose = () => history.state?.hasDialog && history.back();
  dialog.showModal();
}

byId("show-help").onclick = () => openDialog(byId("help"));

// One photo over the whole page, with its look-alikes an arrow key away.
const MAX_ZOOM = 16;
const enlarged = byId("enlarged");
const stage = byId("stage");
const large = stage.querySelector("img");
const full = new Image(); // with every pixel, which only a zoom waits for
let zoom = 1; // times the size that fits the window
let aspect = 1; // the photo's width over its height
let fullAddress = null;

function enlarge(photos, index) {
  const photo = photos[index];
  large.src = pictureAddress(photo, "large") ?? "data:,";
  large.alt = photo.name;
  full.removeAttribute("src");
  fullAddress = pictureAddress(photo, "full");
  byId("enlarged-name").textContent = `${index ? "Look-alike" : "This photo"}: ${photo.name}`;
  const step = (by) => enlarge(photos, (index + by + photos.length) % photos.length);
  byId("look-back").onclick = () => step(-1);
  byId("look-on").onclick = () => step(1);
  openDialog(enlarged);
  zoomTo(1);
}

// The part of the photo that is at this point of the window stays there.
function zoomTo(wanted, { clientX = innerWidth / 2, clientY = innerHeight / 2 } = {}) {
  zoom = Math.min(Math.max(wanted, 1), MAX_ZOOM);
  aspect = large.naturalWidth / large.naturalHeight || aspect; // a picture that is loading has no size
  const before = large.getBoundingClientRect();
  const fit = Math.min(stage.offsetWidth, stage.offsetHeight * aspect);
  Object.assign(large.style, { width: `${Math.floor(fit * zoom)}px`, aspectRatio: aspect });
  const after = large.getBoundingClientRect();
  stage.scrollLeft += after.left + ((clientX - before.left) * after.width) / before.width - clientX;
  stage.scrollTop += after.top + ((clientY - before.top) * after.height) / before.height - clientY;
  stage.classList.toggle("zoomed", zoom > 1);
  byId("zoom").textContent = zoom > 1 ? `${zoom.toFixed(1).replace(".0", "")}×` : "Fit";
  if (zoom > 1 && full.getAttribute("src") !== fullAddress) full.src = fullAddress;
}

full.onload = () => (large.src = full.src);
large.onload = () => zoomTo(zoom);
byId("zoom-in").onclick = () => zoomTo(zoom * 2);
byId("zoom-out").onclick = () => zoomTo(zoom / 2);
byId("zoom").onclick = () => zoomTo(1);
stage.onwheel = (event) => {
  if (!event.ctrlKey) return; // a pinch on a touchpad comes as a wheel with Ctrl
  event.preventDefault();
  zoomTo(zoom * 2 ** (-event.deltaY / 200), event);
};

let dragged = 0; // pixels since the button went down
stage.onpointerdown = () => (dragged = 0);
stage.onpointermove = (event) => {
  if (event.pointerType !== "mouse" || event.buttons !== 1) return;
  dragged += Math.hypot(event.movementX, event.movementY);
  stage.scrollBy(-event.movementX, -event.movementY);
};
large.onclick = (event) => dragged < 5 && zoomTo(zoom > 1 ? 1 : 4, event);

enlarged.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const steps = zoom > 1 ? {} : { ArrowLeft: "look-back", ArrowRight: "look-on" }; // or else they scroll
  const id = { "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", ...steps }[event.key];
  if (id) byId(id).click();
  else if ([" ", "z"].includes(event.key) && event.target === stage) enlarged.close();
  else return;
  event.preventDefault();
};
