// How today's tools differ from the recorded ones, in words. Pure.
import { nearestDiff } from "./compare.ts";
import type { Masks } from "./masks.ts";

export type Definition = { name?: string; [field: string]: unknown };

export interface ToolChange {
  /** The recorded name. A new tool has none. */
  was?: string | undefined;
  text: string;
}

export function toolChanges(recorded: Definition[], today: Definition[], masks: Masks): ToolChange[] {
  const isSame = (one: unknown, other: unknown): boolean => masks.outline([one]) === masks.outline([other]);
  const added = new Map(today.map((tool) => [tool.name, tool]));
  const pairs = recorded.map((old) => ({ old, now: added.get(old.name) }));
  for (const { name } of recorded) added.delete(name);

  const changes = pairs.flatMap(({ old, now }): ToolChange[] => {
    const was = old.name;
    if (now) {
      // An older cassette does not say which of an MCP server's tools are read-only, nor their area.
      const compared = Object.keys({ ...old, ...now }).filter(
        (field) => !["readOnly", "area"].includes(field) || field in old,
      );
      const fields = compared.filter((field) => !isSame(old[field], now[field]));
      if (fields.length === 0) return [];
      return [{ was, text: `The tool ${was} has another ${fields.join(" and ")}.\n${nearestDiff([old], now)}` }];
    }
    const renamed = [...added.values()].find((tool) => isSame({ ...tool, name: was }, old));
    if (!renamed) return [{ was, text: `The tool ${was} is gone.` }];
    added.delete(renamed.name);
    return [{ was, text: `The tool ${was} is now called ${renamed.name}.` }];
  });
  return [...changes, ...[...added.keys()].map((name) => ({ text: `The tool ${name} is new.` }))];
}
