// Makes a skill of a set of files, whether they came in a form, a zip or a folder. Pure.
import { basename, dirname } from "node:path/posix";
import type { NewVersion } from "../store/skills.ts";
import { readFrontMatter } from "./front-matter.ts";
import { invalidSkill, quoted, type SkillFile } from "./paths.ts";
import { writeZip } from "./zip.ts";

const MANIFEST = "SKILL.md";

export interface Bundle extends NewVersion {
  /** Whether SKILL.md came inside a folder. Otherwise `directory` is the skill's name. */
  hasFolder: boolean;
}

/** The skill's folder is the one that holds the topmost SKILL.md. `outerName` is its name if the paths begin there. */
export function bundleOf(given: readonly SkillFile[], outerName?: string): Bundle {
  const [manifest] = given.filter(({ path }) => basename(path) === MANIFEST).sort((a, b) => depthOf(a) - depthOf(b));
  if (!manifest) {
    const near = given.find(({ path }) => /^skill\.md(?:\.txt)?$/i.test(basename(path)));
    throw invalidSkill(`A skill needs a file named ${MANIFEST}.${near ? ` Rename ${quoted(near.path)}.` : ""}`);
  }
  const prefix = manifest.path.slice(0, -MANIFEST.length);
  const outside = given.find(({ path }) => !path.startsWith(prefix));
  if (outside) throw invalidSkill(`${quoted(outside.path)} is outside ${quoted(prefix)}, the folder of ${MANIFEST}.`);
  checkDistinct(given);

  const folderName = prefix ? basename(prefix) : outerName;
  const { name, description } = readFrontMatter(manifest.content, folderName);
  const files = given.map((file) => ({ ...file, path: file.path.slice(prefix.length) }));
  return {
    name,
    description,
    directory: folderName ?? name,
    hasFolder: prefix !== "",
    zip: () => writeZip(name, files),
  };
}

function depthOf({ path }: SkillFile): number {
  return path.split("/").length;
}

function checkDistinct(files: readonly SkillFile[]): void {
  const paths = new Set<string>();
  const folders = new Set(["."]);
  for (const { path } of files) {
    if (path === "") throw invalidSkill("A file has no name.");
    if (paths.has(path)) throw invalidSkill(`Two files have the path ${quoted(path)}.`);
    paths.add(path);
    for (let folder = dirname(path); !folders.has(folder); folder = dirname(folder)) folders.add(folder);
  }
  const both = files.find(({ path }) => folders.has(path));
  if (both) throw invalidSkill(`${quoted(both.path)} is both a file and a folder.`);
}
