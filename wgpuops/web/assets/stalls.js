// Gives up on a download that would leave the page waiting for ever.

const STALL_SECONDS = 30;
let lastArrival = 0;

/** A request may wait its turn for long, so only silence on all of them counts. */
export async function unlessStalled(arrival) {
  const since = performance.now();
  let timer;
  const stalled = new Promise((_, reject) => {
    const isSilent = () => performance.now() - Math.max(since, lastArrival) > 1000 * STALL_SECONDS;
    timer = setInterval(() => isSilent() && reject(new Error(`nothing arrived for ${STALL_SECONDS} s`)), 1000);
  });
  const arrived = await Promise.race([arrival, stalled]).finally(() => clearInterval(timer));
  lastArrival = performance.now();
  return arrived;
}
