// Skills as their authors send them.
import { buffer } from "node:stream/consumers";
import yauzl from "yauzl";
import yazl from "yazl";

type Files = Record<string, string | Buffer>;

export const BETA = { betas: ["skills-2025-10-02"] };

export const manifest = (name: string, description = `About ${name}.`, body = "Do it.") =>
  `---\nname: ${name}\ndescription: ${description}\n---\n${body}\n`;

export const partsOf = (files: Files) => Object.entries(files).map(([path, content]) => new File([content], path));

/** The `files` of a skill in a folder of its name. */
export function skillNamed(name: string, files: Files = {}): { files: File[] } {
  const inFolder = Object.entries({ "SKILL.md": manifest(name), ...files }).map(([path, each]) => [
    `${name}/${path}`,
    each,
  ]);
  return { files: partsOf(Object.fromEntries(inFolder)) };
}

export const custom = ({ id }: { id: string }, version?: string) => ({ type: "custom", skill_id: id, version });

export function zipOf(files: Files, modes: Record<string, number> = {}): Promise<Buffer> {
  const zip = new yazl.ZipFile();
  for (const [path, content] of Object.entries(files)) {
    if (path.endsWith("/")) zip.addEmptyDirectory(path);
    else zip.addBuffer(Buffer.from(content), path, { mode: modes[path] });
  }
  zip.end();
  return buffer(zip.outputStream);
}

export async function unzipped(download: Promise<Response>): Promise<Record<string, string>> {
  const zip = await yauzl.fromBufferPromise(Buffer.from(await (await download).arrayBuffer()));
  const files = {};
  for await (const entry of zip.eachEntry())
    files[entry.fileName] = `${await buffer(await zip.openReadStreamPromise(entry))}`;
  return files;
}
