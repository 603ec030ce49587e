// Every number was worked out beforehand, and is only looked up here.
const byId = id => document.getElementById(id);

// A long name may fold after an underscore.
function write(element, text) {
  element.replaceChildren(...text.split(/(?<=_)/).flatMap(part => [part, document.createElement("wbr")]));
}

function show() {
  const step = sliders.steps[byId("seen").value];
  const prior = sliders.priors[byId("prior").value];
  const [best, bars] = step.by_prior[byId("prior").value];
  const texts = {
    "seen-value": step.seen,
    "prior-value": prior,
    "example": step.example,
    "survivors": step.survivors,
    "refuted": step.refuted,
    "best": best,
  };
  for (const [id, text] of Object.entries(texts)) write(byId(id), text);
  byId("seen").setAttribute("aria-valuetext", step.seen);
  byId("prior").setAttribute("aria-valuetext", prior);
  document.querySelectorAll("#sliders li").forEach((row, i) => {
    write(row.querySelector(".name"), bars[i].name);
    row.querySelector(".bar").style.width = 100 * bars[i].length + "%";
    row.querySelector(".value").textContent = bars[i].text;
  });
}

byId("sliders").addEventListener("input", show);
// After Back, a browser puts the sliders where they were, with no input event, and not before the page is shown.
addEventListener("pageshow", () => setTimeout(show));
show();
