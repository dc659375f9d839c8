// What the JavaScript examples have in common: their settings, the first request, and the client's tool.
import { readFileSync } from "node:fs";

const readJson = (name) => JSON.parse(readFileSync(new URL(name, import.meta.url), "utf8"));

export const baseURL = process.env.CALLPEN_URL;
if (!baseURL) throw new Error("Set CALLPEN_URL to the address of `callpen serve`.");

export const streaming = process.argv.includes("--stream");
export const request = readJson("request.json");
/** The second needs the variables of the first. */
export const questions = [request.messages[0].content, "And the lowest?"];

/** Stands in for a database: gives the rows of the region that the SQL names. */
export function queryDatabase({ sql }) {
  console.log(`query: ${sql}`);
  return JSON.stringify(readJson("sales.json").filter(({ region }) => sql.includes(`'${region}'`)));
}
