// Runs the export of browser_chat.py. Each token is chosen on the GPU, and goes from there into the next step.

// Steps share a read for as long as a reader would not notice.
const MILLISECONDS_A_READ = 40;
const MOST_STEPS_A_READ = 32;

export class Decoder {
  #model;
  // The tokens whose keys and values the model's caches hold.
  #cached = [];

  constructor(model) {
    this.#model = model;
    this.context = model.outputs[2].shape[0] - 1;
  }

  /** Lists of the tokens that follow the prompt, until the context is full. They are empty while it reads the prompt. */
  async *generate(prompt, seed = 0) {
    if (!prompt.length || prompt.length > this.context) throw new RangeError(`a prompt needs from 1 to ${this.context} tokens`);
    const [model, seeds] = [this.#model, Int32Array.of(seed)];
    const [lastToken, lastPosition] = model.outputs;
    const mostAtOnce = model.inputs[0].ranges[0].high;

    const firstNew = prompt.findIndex((token, i) => token !== this.#cached[i] || i === prompt.length - 1);
    const cached = (this.#cached = prompt.slice(0, firstNew));
    let next;
    while (cached.length < prompt.length) {
      const piece = prompt.slice(cached.length, cached.length + mostAtOnce);
      [[next]] = await model.run(Int32Array.from(piece), Int32Array.of(cached.length), seeds);
      cached.push(...piece);
      yield cached.length < prompt.length ? [] : [next];
    }

    for (let steps = 1; cached.length < this.context; ) {
      const began = performance.now();
      steps = Math.min(steps, this.context - cached.length);
      for (let step = 1; step < steps; step++) model.enqueue(lastToken, lastPosition, seeds);
      const [, [position], chosen] = await model.run(lastToken, lastPosition, seeds);
      const tokens = [...chosen.subarray(cached.length + 1, position + 1)];
      cached.push(next, ...tokens.slice(0, -1));
      next = tokens.at(-1);
      const affordable = Math.floor((steps * MILLISECONDS_A_READ) / (performance.now() - began));
      steps = Math.max(Math.min(affordable, MOST_STEPS_A_READ), 1);
      yield tokens;
    }
  }
}
