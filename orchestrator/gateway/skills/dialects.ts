// What the Skills API's two dialects do differently. Older SDKs select the first with a beta header. Pure.
import type { ListedSkill } from "../../skills/skills.ts";
import type { SkillVersion } from "../../store/skills.ts";

export interface Dialect {
  labelField: string;
  hasUniqueLabels: boolean;
  /** Whether an upload must be inside a folder that is named as the skill. */
  needsFolder: boolean;
  /** Whether versions are deleted one by one before their skill. Otherwise the last goes only with the skill. */
  emptiesFirst: boolean;
  versionOrder: "asc" | "desc";
  skill(skill: ListedSkill): object;
  version(version: SkillVersion): object;
  deletedSkill(id: string): object;
  deletedVersion(version: SkillVersion): object;
  page(data: object[], next: string | null): object;
}

function timeOf(microseconds: number): string {
  return new Date(microseconds / 1000).toISOString();
}

function commonToSkill({ id, firstNumber, lastNumber }: ListedSkill): object {
  return { id, type: "skill", created_at: timeOf(firstNumber), updated_at: timeOf(lastNumber) };
}

function commonToVersion({ id, skillId, number, name, description }: SkillVersion): object {
  return { id, type: "skill_version", skill_id: skillId, name, description, created_at: timeOf(number) };
}

export const BETA: Dialect = {
  labelField: "display_title",
  hasUniqueLabels: true,
  needsFolder: true,
  emptiesFirst: true,
  versionOrder: "asc",
  skill: (skill) => ({
    ...commonToSkill(skill),
    display_title: skill.label,
    latest_version: skill.latest ? `${skill.latest.number}` : null,
    source: skill.source,
  }),
  version: (version) => ({ ...commonToVersion(version), version: `${version.number}`, directory: version.directory }),
  deletedSkill: (id) => ({ id, type: "skill_deleted" }),
  deletedVersion: ({ number }) => ({ id: `${number}`, type: "skill_version_deleted" }),
  page: (data, next) => ({ data, has_more: next !== null, next_page: next }),
};

export const CURRENT: Dialect = {
  labelField: "display_name",
  hasUniqueLabels: false,
  needsFolder: false,
  emptiesFirst: false,
  versionOrder: "desc",
  skill: (skill) => ({
    ...commonToSkill(skill),
    display_name: skill.label,
    latest_version_id: skill.latest?.id ?? null,
    source: { type: skill.source },
  }),
  version: commonToVersion,
  deletedSkill: (id) => ({ id, skill_id: id, type: "skill_deleted" }),
  deletedVersion: ({ id }) => ({ id, skill_version_id: id, type: "skill_version_deleted" }),
  page: (data, next) => ({ data, next_page: next }),
};
