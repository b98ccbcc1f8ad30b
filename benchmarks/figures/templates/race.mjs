// Times a bundle's WebAssembly against onnxruntime-web on its ONNX files. Prints microseconds a call.
import fs from "node:fs";
import * as ort from "onnxruntime-web";

const bundle = process.argv[2];
const { AffectModel, FEATURES, WINDOW_TICKS } = await import(`./${bundle}/web/affect.mjs`);

function read(file, length) {
  const all = new Float32Array(Uint8Array.from(fs.readFileSync(file)).buffer);
  return Array.from({ length: all.length / length }, (_, i) => all.slice(i * length, (i + 1) * length));
}
const windows = read("windows.f32", WINDOW_TICKS * FEATURES.length);
const rows = read("frames.f32", FEATURES.length);
const named = rows.map((row) => Object.fromEntries(FEATURES.map((name, i) => [name, row[i]])));

// name -> a function that makes some calls, and returns how many
const model = await AffectModel.load();
const bursts = { predict: () => windows.map((window) => model.predict(window)).length };
for (const [name, frames] of [["push, an array", rows], ["push, an object", named]]) {
  const player = await AffectModel.load();
  let number = 0;
  bursts[name] = () => frames.map((frame) => player.push(frame, number++ / 60)).length;
}

ort.env.wasm.numThreads = 1;
const feeds = windows.map((window) => ({ windows: new ort.Tensor(window, [1, WINDOW_TICKS, FEATURES.length]) }));
for (const [file, tolerance] of [["model.onnx", 0.05], ["model.int8.onnx", 0.1]]) {
  const session = await ort.InferenceSession.create(fs.readFileSync(`${bundle}/${file}`));
  for (const feed of feeds)
    if (!(Math.abs((await session.run(feed)).scores.data[0] - model.predict(feed.windows.data)[0]) < tolerance))
      throw new Error(`${file} gives other answers`);
  bursts[`onnxruntime-web, ${file}`] = async () => {
    for (const feed of feeds) await session.run(feed);
    return feeds.length;
  };
}

// They take turns. The first rounds are left out, since both are still being compiled then.
const times = Object.fromEntries(Object.keys(bursts).map((name) => [name, []]));
for (let round = -150; round < 61; round++)
  for (const [name, burst] of Object.entries(bursts)) {
    const start = performance.now(), calls = await burst();
    if (round >= 0) times[name].push((1000 * (performance.now() - start)) / calls);
  }
const median = (numbers) => numbers.sort((a, b) => a - b)[numbers.length >> 1];
console.log(JSON.stringify(Object.fromEntries(Object.entries(times).map(([name, all]) => [name, median(all)]))));
