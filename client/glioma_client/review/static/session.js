// The page's copy of the review, and the queue that saves decisions in order.

const POLL_MS = 3000;

export class Session {
  state = null;
  trouble = "";
  stale = false;
  #queue = [];
  #busy = false;
  #timer;
  #changed;

  constructor(changed) {
    this.#changed = changed;
  }

  /** Decisions by key that the server has not yet confirmed. */
  get unsaved() {
    return Object.assign({}, ...this.#queue.map((job) => job.body.changes));
  }

  get waiting() {
    return this.#queue.length > 0;
  }

  send(route, body = {}) {
    this.#queue.push({ route, body: { selection: this.state.selection, ...body } });
    this.#changed();
    this.sync();
  }

  // One request at a time, so that a slow answer never overwrites a newer one.
  async sync() {
    if (this.#busy || this.stale) return;
    this.#busy = true;
    clearTimeout(this.#timer);
    try {
      do {
        const job = this.#queue[0];
        const state = await this.#ask(job);
        this.stale = this.state !== null && state.selection !== this.state.selection;
        if (job) this.#queue.shift();
        if (this.stale) break;
        this.state = state;
        this.trouble = "";
        this.#changed();
      } while (this.waiting);
    } catch (error) {
      this.trouble = error.message;
    }
    this.#busy = false;
    this.#timer = setTimeout(() => this.sync(), POLL_MS);
    if (this.stale || this.trouble) this.#changed();
  }

  async #ask(job) {
    const post = job && {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(job.body),
    };
    const signal = AbortSignal.timeout(30000);
    const response = await fetch(job?.route ?? "state", { ...post, signal }).catch(() => {
      throw new Error("The server does not answer. Is glioma-client review, or its tunnel, running?");
    });
    if (response.ok) return response.json();
    this.stale = response.status === 409;
    throw new Error(await causeOf(response));
  }
}

export async function causeOf(response) {
  const isJson = response.headers.get("Content-Type") === "application/json";
  return isJson ? (await response.json()).detail : response.text();
}
