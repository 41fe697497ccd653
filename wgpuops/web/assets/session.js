// The page's one notion of its current inputs and its run. Every control goes through here.
import { duration, hasFailed, showFact, showProblem } from "./page.js";

export class Session {
  #example;
  #values;
  #view;
  #ready;
  // For each input, the change that is still being read. A later one takes its place.
  #reading = [];
  // The count of changes, the count that the outputs show, and the count at the last change that a visitor waits for.
  #wanted = 0;
  #shown = -1;
  #awaited = 0;
  #runFailed = false;
  #isPlaying = false;
  #running = null;

  /** `view` has showInput(index, values), showOutputs(arrays), showPhase(phase) and showPlaying(isPlaying). */
  constructor(example, view) {
    [this.#example, this.#values, this.#view] = [example, [...example], view];
  }

  /** `check` runs the example, shows its outputs and resolves to the model. Changes wait for it. */
  async start(check) {
    this.#example.forEach((values, index) => this.#view.showInput(index, values));
    this.#showPhase();
    await (this.#ready = check());
    this.#shown = 0;
    this.#run();
  }

  /** Gives an input what `read` resolves to, or shows what it throws. Resolves to whether the outputs followed. */
  async change(index, read, { isFrame = false } = {}) {
    if (hasFailed()) return false;
    const change = (this.#reading[index] = { isFrame });
    if (!isFrame) showProblem(null);
    this.#showPhase();
    const [{ value, reason }] = await Promise.allSettled([(async () => read())()]);
    if (this.#reading[index] !== change) return false;
    this.#reading[index] = null;
    if (reason) {
      showProblem(`${reason.message}.`);
      this.#showPhase();
      return false;
    }
    this.#view.showInput(index, (this.#values[index] = value));
    await this.#want(isFrame);
    return !this.#runFailed;
  }

  restoreExample() {
    this.#example.forEach((values, index) => this.change(index, () => values));
  }

  step() {
    this.play(false);
    this.#want();
  }

  async reset() {
    showProblem(null);
    (await this.#ready).reset();
    this.#want();
  }

  play(isPlaying = !this.#isPlaying) {
    showProblem(null);
    this.#view.showPlaying((this.#isPlaying = isPlaying));
    this.#run();
  }

  #want(isFrame = false) {
    this.#wanted++;
    if (!isFrame && !this.#isPlaying) this.#awaited = this.#wanted;
    return this.#run();
  }

  #run() {
    this.#showPhase();
    return (this.#running ??= this.#catchUp());
  }

  // Changes that arrive during a run are gathered into one more.
  async #catchUp() {
    const model = await this.#ready.catch(() => null);
    while (model && !hasFailed() && (this.#shown < this.#wanted || this.#isPlaying)) {
      const [wanted, start] = [this.#wanted, performance.now()];
      const [{ value, reason }] = await Promise.allSettled([model.run(...this.#values)]);
      [this.#shown, this.#runFailed] = [wanted, Boolean(reason)];
      if (value) {
        showFact("time", duration(performance.now() - start), "Latest run, with upload and readback");
        this.#view.showOutputs(value);
      } else if (wanted === this.#wanted) {
        this.#view.showPlaying((this.#isPlaying = false));
        showProblem(`${reason.message}.`);
      }
      this.#showPhase();
      if (this.#isPlaying) await new Promise(requestAnimationFrame);
    }
    this.#running = null;
  }

  #showPhase() {
    const isBehind = this.#shown < this.#awaited || this.#reading.some((change) => change && !change.isFrame);
    this.#view.showPhase(isBehind ? "running" : this.#runFailed ? "failed" : "current");
  }
}
