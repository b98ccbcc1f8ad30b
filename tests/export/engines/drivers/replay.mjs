// See replay.c. It runs in Node and in a browser, and throws if a mistake isn't refused.
import { AffectModel, FEATURES, OUTPUTS, TICK_SECONDS, WINDOW_TICKS } from "./web/affect.mjs";

function refuses(words, mistake) {
  try { mistake(); } catch (error) { if (error.message.includes(words)) return; throw error; }
  throw new Error(`no error about ${words}`);
}

export async function replay(bytes) {
  const rows = new Float64Array(Uint8Array.from(bytes).buffer), found = [];
  const [model, other] = await Promise.all([AffectModel.load(), AffectModel.load()]);
  const play = (values) => () => { model.reset(); for (let t = 0; t < 999; t++) model.push(values, t / 4); };
  refuses("finite time", () => model.push({}, NaN));
  refuses("needs a number", play({ [FEATURES[0]]: "fast" }));
  refuses("never given", play({ [FEATURES[0]]: 1 }));
  refuses("never given", play({ "no such name": 1 }));
  refuses("values, not 1", play([1]));
  refuses("values, not 1", () => model.predict([1]));
  model.reset();

  const scores = (result) => OUTPUTS.map((name) => result?.[name] ?? result ?? -99);
  for (let at = 0; at < rows.length; at += 1 + FEATURES.length) {
    const row = rows.subarray(at + 1, at + 1 + FEATURES.length);
    const named = Object.fromEntries(FEATURES.map((name, i) => [name, Number.isNaN(row[i]) ? null : row[i]]));
    const result = scores(model.push(named, rows[at]));
    if (String(result) !== String(scores(other.push(row, rows[at])))) throw new Error("players differ");
    found.push(...result);
  }
  found.push(...scores(model.finish()), ...FEATURES.map((name) => model.clipped[name]));

  const row = Array.from(rows.subarray(1, 1 + FEATURES.length));
  for (let tick = 0; tick < WINDOW_TICKS; tick++) other.push(row, tick * TICK_SECONDS - 99);
  const alone = other.predict(Array(WINDOW_TICKS).fill(row).flat());
  if (String(alone) !== String(scores(other.finish()))) throw new Error("predict differs from push");
  return found;
}
