const $ = (selector) => document.querySelector(selector);
const { states, start, frames, initialFrame, simulator } = JSON.parse($("#data").textContent);
const getFrame = () => frames[$("#gamma").value];
let episode;
let returns = []; // of the episodes finished at this gamma

function createElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// JSON has no infinities, so they are strings, and an undefined value is null.
function formatNumber(number) {
  if (typeof number !== "number") return number?.replace("inf", "∞") ?? "undefined";
  return String(Number(number.toPrecision(Math.abs(number) < 1e4 ? 4 : 7))).replace(/^-/, "−");
}

function markStates() {
  for (const element of document.querySelectorAll("[data-state]")) {
    const state = Number(element.dataset.state);
    element.classList.toggle("selected", state === $("#state").selectedIndex);
    element.classList.toggle("current", episode?.time > 0 && state === episode.state);
  }
}

function createStepElement(step) {
  const parts = `= ${step}`.split(/(?<=max|min|Σ)_([as]′?)(?= )/);
  const element = createElement("dd", "");
  element.append(...parts.map((part, index) => (index % 2 ? createElement("sub", part) : part)));
  return element;
}

function showEquations() {
  const state = $("#state").selectedIndex;
  const terms = getFrame().equations[state].flatMap(([left, ...steps]) => [
    createElement("dt", left),
    ...steps.map((step) => createStepElement(step)),
  ]);
  if (!terms.length) terms.push(createElement("dt", `${states[state]} is terminal.`));
  $("#equations").replaceChildren(...terms);
  markStates();
}

function selectState(state) {
  $("#state").selectedIndex = state;
  showEquations();
}

function showFrame() {
  const { gamma, figure } = getFrame();
  $("figure").innerHTML = figure;
  $("output").value = gamma;
  $("#gamma").setAttribute("aria-valuetext", gamma);
  for (const element of $("figure").querySelectorAll("[data-name^=state]")) {
    const state = element.dataset.name.match(/^state(\d+)/)?.[1];
    if (state !== undefined) element.dataset.state = state;
  }
  returns = [];
  if (simulator) startEpisode();
  showEquations();
}

function sampleIndex(probabilities, first, end) {
  let remainder = Math.random();
  let index = first;
  while (index < end - 1 && (remainder -= probabilities[index]) >= 0) index++;
  return index;
}

const sampleNormal = () =>
  Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
const getStage = (time) => getFrame().stages[simulator.horizon === null ? 0 : time];

function startEpisode() {
  const state = sampleIndex(start, 0, start.length);
  episode = { state, startState: state, time: 0, total: 0 };
  $("#log").replaceChildren();
  showEpisode();
}

function takeChoice(choice) {
  const { probabilities, outcomeOffsets, rewards, deviations } = simulator;
  const outcome = sampleIndex(probabilities, ...outcomeOffsets.slice(choice, choice + 2));
  const reward = rewards[outcome] + (deviations?.[outcome] ?? 0) * sampleNormal();
  const { state, time } = episode;
  const { q, greedy } = getStage(time);
  const best = greedy.find((other) => other >= simulator.choiceOffsets[state]);
  const action = simulator.actions[choice];
  let text = `${states[state]}, ${action ?? "by chance"} → ${states[simulator.successors[outcome]]}`;
  text += `, ${simulator.rewardName} ${formatNumber(reward)}.`;
  if (action !== null && !greedy.includes(choice)) {
    text += ` Its q* is ${formatNumber(q[choice])};`;
    text += ` ${simulator.actions[best]} has ${formatNumber(q[best])}.`;
  }
  $("#log").prepend(createElement("li", text));
  episode.total += getFrame().gamma ** time * reward;
  episode.state = simulator.successors[outcome];
  episode.time++;
  showEpisode();
  ($("#actions button") ?? $("#restart")).focus({ preventScroll: true });
}

function showEpisode() {
  const { state, startState, time } = episode;
  const [first, end] = simulator.choiceOffsets.slice(state, state + 2);
  const isFinished = first === end || time === simulator.horizon;
  if (time === simulator.horizon) {
    episode.total += getFrame().gamma ** time * getStage(time).values[state];
  }
  if (isFinished) returns.push(episode.total);
  const buttons = simulator.actions.slice(first, isFinished ? first : end).map((action, index) => {
    const button = createElement("button", action ?? "Continue");
    button.addEventListener("click", () => takeChoice(first + index));
    return button;
  });
  $("#actions").replaceChildren(...buttons);
  $("#position").textContent = `${isFinished ? "The episode ended" : "You are"} in ${states[state]}.`;
  showScore(formatNumber(getStage(0).values[startState]), isFinished);
  markStates();
}

function showScore(optimum, isFinished) {
  const { total, time, startState } = episode;
  const name = simulator.rewardName === "cost" ? "total cost" : "return";
  $("#score").textContent = simulator.isAverage
    ? `Your ${simulator.rewardName} per step: ${formatNumber(total / (time || 1))}. Optimal: ${optimum}.`
    : `Your ${name}${isFinished ? "" : " so far"}: ${formatNumber(total)}.` +
      ` Optimal, on average: v*(${states[startState]}) = ${optimum}.`;
  const mean = returns.reduce((sum, value) => sum + value, 0) / returns.length;
  $("#history").textContent =
    returns.length > 1 ? `Mean of ${returns.length} episodes: ${formatNumber(mean)}` : "";
}

$("#state").append(...states.map((name) => new Option(name)));
$("#state").selectedIndex = start.indexOf(Math.max(...start));
Object.assign($("#gamma"), { max: frames.length - 1, value: initialFrame });
$("#discount").hidden = frames.length === 1;
$("#simulator").hidden = !simulator;
$("#zoom").checked = matchMedia("(max-width: 700px)").matches;
$("#state").addEventListener("change", showEquations);
$("#gamma").addEventListener("input", showFrame);
$("#restart").addEventListener("click", startEpisode);
$("figure").addEventListener("click", (event) => {
  const element = event.target.closest("[data-state]");
  if (element) selectState(Number(element.dataset.state));
});
showFrame();
