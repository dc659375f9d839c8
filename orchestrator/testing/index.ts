// `callpen/testing`: stand-ins that let a flow be tested offline.
export { type ScriptedReply, type ScriptedStep, type ScriptedTurn, scriptedUpstream } from "../upstreams/scripted.ts";
export { type Cassette, recordCassette, replayCassette } from "./cassette/cassette.ts";
export type { CassetteOptions } from "./cassette/options.ts";
export { type Fault, injectFaults } from "./faults.ts";
