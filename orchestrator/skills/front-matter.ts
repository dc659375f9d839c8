// The name and description at the top of a SKILL.md. Pure.
import { parse } from "yaml";
import { z } from "zod";
import { messageOf, parseOrThrow } from "../core/errors.ts";
import { decodeUtf8 } from "../core/user-files.ts";
import { invalidSkill } from "./paths.ts";

/** Several times what the two fields need, and little enough to parse on the event loop. */
const MAX_FRONT_MATTER_CHARS = 8 * 1024;
const MAX_DESCRIPTION_CHARS = 1024;
const FRONT_MATTER = /^(\s*---[ \t]*\n[\s\S]*?)^---[ \t]*$/my;

const text = z.string({ error: ({ input }) => (input === undefined ? "is required" : "must be text") }).trim();

const fields = z.object(
  {
    name: text.regex(/^[a-z0-9-]{1,64}$/, "must be 1 to 64 lower-case letters, digits and hyphens"),
    description: text
      .min(1, "must not be empty")
      .refine(
        (given) => [...given].length <= MAX_DESCRIPTION_CHARS,
        `must be ${MAX_DESCRIPTION_CHARS} characters at most`,
      )
      .overwrite((given) => given.toWellFormed()),
  },
  "its front matter must have a line for `name:` and one for `description:`",
);

/** A skill that gives no name has `folderName`, if there is one. */
export function readFrontMatter(content: Buffer, folderName: string | undefined): z.output<typeof fields> {
  const head = decode(content).slice(0, MAX_FRONT_MATTER_CHARS).replace(/\r\n?/g, "\n");
  const [, source] = new RegExp(FRONT_MATTER).exec(head) ?? [];
  if (source === undefined) {
    const form = `between two lines of --- and within ${MAX_FRONT_MATTER_CHARS} characters`;
    throw invalidSkill(`SKILL.md must begin with its name and description, ${form}.`);
  }
  const given = parseYaml(source);
  const isMap = given instanceof Object && !Array.isArray(given);
  return parseOrThrow(fields, isMap ? { name: folderName, ...given } : given, "invalid_request", "SKILL.md: ");
}

function decode(content: Buffer): string {
  try {
    return decodeUtf8(content);
  } catch {
    throw invalidSkill("SKILL.md is not UTF-8. Save it in that encoding.");
  }
}

function parseYaml(source: string): unknown {
  try {
    // With this schema every value is text, so a skill may be named 2048.
    return parse(source, { schema: "failsafe", logLevel: "error" });
  } catch (error) {
    const reason = messageOf(error).replace(/:?\n[\s\S]*/, "");
    const cure = 'Put a plain space after each key\'s colon, and quotes around a value that has ": " in it.';
    throw invalidSkill(`SKILL.md: its front matter is not YAML: ${reason}. ${cure}`);
  }
}
