export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Counts a value each time that it is reached, and stops at the limit. So it ends even if the value holds itself. */
export function hasMoreValuesThan(root: unknown, limit: number): boolean {
  const waiting = [root];
  let count = 1;
  while (waiting.length > 0) {
    const value = waiting.pop();
    if (typeof value !== "object" || value === null) continue;
    const members = Array.isArray(value) ? value : Object.values(value);
    count += members.length;
    if (count > limit) return true;
    for (const member of members) waiting.push(member);
  }
  return false;
}
