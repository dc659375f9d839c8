// The host tool's name for each tool of a source, and patterns of names. Pure, and independent of the order of the tools.

/** A tool's name may have 128 characters. This leaves room for a number. */
const MAX_CHARS = 120;

export interface Origin {
  /** The name of the MCP server or the OpenAPI source. */
  server: string | undefined;
  tool: string;
}

/** `server_tool`, even where no two servers clash, so that adding a server renames nothing. */
export function nameTools<T extends Origin>(origins: readonly T[]): (T & { name: string })[] {
  const wanted = origins.map((origin) => {
    const given = origin.server === undefined ? origin.tool : `${origin.server}_${origin.tool}`;
    const name = given.replace(/[^\w-]/gu, "_").slice(0, MAX_CHARS);
    // When two names clash, the one that was valid as it stood keeps it.
    return { origin, name, rank: JSON.stringify([name !== given, origin.server, origin.tool]) };
  });
  const reserved = new Set(wanted.map(({ name }) => name));
  const taken = new Set<string>();
  return wanted
    .sort((one, other) => (one.rank < other.rank ? -1 : 1))
    .map(({ origin, name: base }) => {
      let name = base;
      for (let number = 2; taken.has(name) || (name !== base && reserved.has(name)); number++) {
        name = `${base}_${number}`;
      }
      taken.add(name);
      return { ...origin, name };
    });
}

/** Matches a whole name against any of the patterns, in which `*` stands for any text. */
export function matcher(patterns: readonly string[] = ["*"]): RegExp {
  const sources = patterns.map((pattern) => pattern.replace(/[$()+.?[\\\]^{|}]/g, "\\$&").replace(/\*+/g, ".*"));
  return new RegExp(`^(?:${sources.join("|")})$`, "s");
}
