// An explorer's controls choose among the frames that book/frames.py drew.
for (const explorer of document.querySelectorAll(".explorer")) {
  const frames = JSON.parse(explorer.dataset.frames);
  const [form, image, caption] = explorer.children;
  let requested;

  async function show() {
    let number = 0;
    for (const field of form.querySelectorAll("input, select")) {
      const isSwitch = field.type === "checkbox";
      const count = isSwitch ? 2 : field.length ?? Number(field.max) + 1;
      number = number * count + Number(isSwitch ? field.checked : field.value);
      if (field.type === "range") {
        field.nextElementSibling.value = JSON.parse(field.dataset.labels)[field.value];
        field.ariaValueText = field.nextElementSibling.value;
      }
    }
    let frame = (requested = frames[number]);
    // The image and its numbers change together, and are dimmed until they do.
    explorer.ariaBusy = true;
    const loaded = !frame.src || (await load(frame.src));
    if (frame !== requested) return;
    if (!loaded) frame = { caption: "<strong>This image could not be loaded.</strong>" };
    if (frame.src) Object.assign(image, { src: frame.src, alt: frame.alt });
    image.style.display = frame.src ? "" : "none";
    const isCodeOpen = caption.querySelector("details[open]") !== null;
    caption.innerHTML = frame.caption;
    caption.querySelector("details")?.toggleAttribute("open", isCodeOpen);
    explorer.ariaBusy = false;
  }

  form.addEventListener("input", show);
  form.addEventListener("reset", () => setTimeout(show));
  show();
}

function load(src) {
  return new Promise((resolve) =>
    Object.assign(new Image(), { onload: () => resolve(true), onerror: () => resolve(false), src }),
  );
}

// A tapped figure opens at its full size, centred on the point that was tapped.
const enlarged = document.body.appendChild(document.createElement("dialog"));
enlarged.className = "enlarged";
enlarged.addEventListener("click", () => enlarged.close());
for (const figure of document.querySelectorAll("article img")) {
  // Sphinx links a scaled image to its own file.
  if (figure.closest("a:not(.image-reference)")) continue;
  figure.addEventListener("click", (event) => {
    event.preventDefault();
    enlarged.innerHTML = "<button>Close</button>";
    const { src, alt, naturalWidth: width, naturalHeight: height } = figure;
    enlarged.append(Object.assign(new Image(width, height), { src, alt }));
    enlarged.showModal();
    enlarged.scrollTo(
      (event.offsetX / figure.width) * width - enlarged.clientWidth / 2,
      (event.offsetY / figure.height) * height - enlarged.clientHeight / 2,
    );
  });
}

// Phones hide scroll bars, so whatever goes on to the right is marked for book.css.
const WIDE = ".table-wrapper, .math-wrapper, .text_html, pre";
function markCutOff(box) {
  box.classList.toggle("too-wide", box.scrollWidth > box.clientWidth + 2);
  box.classList.toggle("cut-off", box.scrollWidth - box.scrollLeft > box.clientWidth + 2);
}
const resizes = new ResizeObserver((changes) => changes.forEach(({ target }) => markCutOff(target)));
for (const box of document.querySelectorAll(`article :is(${WIDE})`)) {
  resizes.observe(box);
  box.addEventListener("scroll", () => markCutOff(box));
  // An equation gets its width only when it is typeset.
  new MutationObserver(() => markCutOff(box)).observe(box, { childList: true, subtree: true });
}
