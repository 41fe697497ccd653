import { Decoder } from "./decoder.js";
import { fail, loadSite, say } from "./page.js";

// A text with more than this for each token of the context cannot fit, and would be slow to tokenise.
const MOST_CHARACTERS_A_TOKEN = 100;
const [form, message, send, restart, log] = ["form", "textarea", "#send", "#restart", "#log"].map((name) => document.querySelector(name));

/** The tokens of a chat in ChatML, as in chat.py. */
class Conversation {
  constructor(tokenizer, markers, { tokens, start, end }) {
    Object.assign(this, { tokenizer, markers, opening: tokens, tokens, start, end });
  }

  /** The tokens so far, then this question, then the start of its answer. */
  asking(question, before = this.tokens) {
    // A few control characters have no token.
    const encode = (text) => this.tokenizer.encode(text, { add_special_tokens: false }).ids.filter(Number.isInteger);
    const turn = (text) => [this.end, ...encode("\n"), this.start, ...encode(text)];
    return [...before, ...turn(`user\n${question}`), ...turn("assistant\n")];
  }

  textOf(tokens) {
    const words = tokens.filter((token) => !this.markers.has(token));
    // A character's other bytes may be yet to come.
    return words.length ? this.tokenizer.decode(words, { clean_up_tokenization_spaces: false }).replace(/\uFFFD$/, "") : "";
  }
}

function addBubble(className, textContent = "") {
  const bubble = log.appendChild(Object.assign(document.createElement("div"), { className, textContent, dir: "auto" }));
  log.scrollTop = log.scrollHeight;
  return bubble;
}

/** The log follows the text, unless the visitor has scrolled away. */
function write(bubble, text) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  bubble.textContent = text;
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

async function start() {
  const { model, tokenizer, markers, texts } = await loadSite("chat.json");
  const settings = JSON.parse(texts[0]);
  const [decoder, conversation] = [new Decoder(model), new Conversation(tokenizer, markers, settings)];
  const { context } = decoder;
  // The answer under way.
  let current = null;

  /** Resolves to what to tell the visitor. */
  async function answer(prompt, bubble, turn) {
    const written = [];
    let began;
    conversation.tokens = prompt;
    for await (const tokens of decoder.generate(prompt, Math.floor(Math.random() * 2 ** 20))) {
      if (turn.isStopped) return ["Stopped."];
      if (!tokens.length) continue;
      const end = tokens.indexOf(conversation.end);
      written.push(...(end < 0 ? tokens : tokens.slice(0, end)));
      conversation.tokens = [...prompt, ...written];
      write(bubble, conversation.textOf(written));
      if (!began) say("Writing…");
      began ??= performance.now();
      if (end < 0) continue;
      const speed = (1000 * written.length) / (performance.now() - began);
      const used = `${conversation.tokens.length} of ${context} tokens used.`;
      return [written.length > 1 ? `${speed.toFixed(speed < 10 ? 1 : 0)} tokens a second. ${used}` : used];
    }
    return [`The conversation has reached its ${context} tokens. Start a new chat.`, true];
  }

  async function ask(question) {
    const fits = (before) => question.length <= MOST_CHARACTERS_A_TOKEN * context && conversation.asking(question, before).length <= context;
    if (!fits(conversation.opening)) return say(`That message is too long: a whole conversation holds ${context} tokens.`, true);
    if (!fits(conversation.tokens)) return say("The conversation has no room for that message. Start a new chat.", true);
    message.value = "";
    addBubble("question", question);
    say("Reading…");
    const turn = (current = { isStopped: false });
    [send.textContent, log.ariaBusy] = ["Stop", true];
    turn.ended = answer(conversation.asking(question), addBubble("answer"), turn).then((news) => {
      [send.textContent, log.ariaBusy, current] = ["Send", false, null];
      say(...news);
    });
    await turn.ended;
  }

  function stop() {
    if (!current) return;
    current.isStopped = true;
    say("Stopping…");
    return current.ended;
  }

  async function startAfresh() {
    await stop();
    conversation.tokens = conversation.opening;
    log.querySelectorAll(".question, .answer").forEach((bubble) => bubble.remove());
    say("Ready.");
    message.focus();
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    if (current) stop();
    else if (message.value.trim()) ask(message.value.trim()).catch(fail);
  };
  message.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!current) form.requestSubmit();
  };
  document.onkeydown = ({ key }) => void (key === "Escape" && stop());
  restart.onclick = () => startAfresh().catch(fail);
  document.querySelector("#name").textContent = settings.name;
  send.disabled = restart.disabled = false;
  say("Ready.");
}

start().catch(fail);
