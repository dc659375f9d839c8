// The code tool's description for MCP clients: as much as fits, and how to find the rest. Pure.
import type { Inventory } from "../../../protocol/link.ts";
import type { Limits } from "../../core/limits.ts";
import type { Catalogue } from "../../tools/catalogue.ts";
import { aboutFunctions, aboutPython, aboutSearch } from "../../turn/code-tool.ts";

/** Some clients cut a description at 2,048 characters, and tell nobody. */
const MAX_CHARS = 2047;
const MAX_LIBRARY_CHARS = 350;

const ABOUT_FILES = `To give the user a file, save it at the top of /workspace/outputs ($OUTPUT_DIR). \
A chart that is saved there as a PNG comes back as an image.`;
const ABOUT_NAMES = `Before you call a function, read its signature: help(name) shows one, and \
print(search_tools("a few keywords")) finds those for a job. The functions: `;

/** `inventory` is what the sandbox has. Without one, nothing is said of libraries. */
export function describeCodeTool(catalogue: Catalogue, limits: Limits, inventory?: Inventory): string {
  const libraries = inventory && [...inventory.modules, ...inventory.extras];
  const head = [
    aboutPython(limits, inventory),
    libraries?.length && `Libraries: ${listWithin(libraries, MAX_LIBRARY_CHARS)}.`,
    ABOUT_FILES,
  ];
  const withFunctions = (...paragraphs: (string | false)[]): string =>
    [head.filter(Boolean).join(" "), aboutFunctions(catalogue), ...paragraphs].filter(Boolean).join("\n\n");

  const whole = withFunctions(catalogue.signatures(), aboutSearch(catalogue));
  if (whole.length <= MAX_CHARS) return whole;
  const brief = withFunctions(ABOUT_NAMES);
  const names = catalogue.stubs.flatMap(({ alias, doc }) => (doc ? alias : []));
  return brief + listWithin(names, MAX_CHARS - brief.length);
}

/** The first names, and how many more there are. */
function listWithin(names: string[], maxChars: number): string {
  const whole = names.join(", ");
  if (whole.length <= maxChars) return whole;
  const first = whole.slice(0, whole.lastIndexOf(", ", maxChars - `, and ${names.length} more`.length));
  return `${first}, and ${names.length - first.split(", ").length} more`;
}
