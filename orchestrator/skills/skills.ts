// The skills that a tenant can see: its own uploads, and the operator's folders.
import { Readable } from "node:stream";
import type { Chunks } from "../core/async.ts";
import { CallpenError } from "../core/errors.ts";
import type { Skill, SkillRows, SkillVersion, Slice } from "../store/skills.ts";
import type { FolderSkill } from "./folders.ts";
import { SKILL_ID } from "./options.ts";

/** The beta that selects the older shapes. */
const BETA = /(?:^|,)\s*skills-2025-10-02\s*(?:,|$)/;

export function isSkillsBeta(betas: string | undefined): boolean {
  return BETA.test(betas ?? "");
}

export interface ListedSkill extends Skill {
  /** The API's word for a skill that is shared and read-only is `anthropic`, so a folder has that. */
  source: "custom" | "anthropic";
  /** Lists go down by this: uploads from the newest, and then the folders, which are below zero. */
  position: number;
}

export class Skills {
  /** For changes, which only uploads take. */
  readonly uploads: SkillRows;
  readonly #folders: readonly FolderSkill[];

  constructor(uploads: SkillRows, folders: readonly FolderSkill[]) {
    this.uploads = uploads;
    this.#folders = folders;
  }

  async get(tenant: string, id: string): Promise<ListedSkill | undefined> {
    const folder = this.#listFolders(tenant).find((each) => each.id === id);
    if (folder || !SKILL_ID.test(id)) return folder;
    const upload = await this.uploads.get(tenant, id);
    return upload && asListed(upload);
  }

  async list(tenant: string, slice: Slice, source: string | undefined): Promise<ListedSkill[]> {
    const { limit, after = Number.POSITIVE_INFINITY } = slice;
    const uploads = (source ?? "custom") === "custom" ? await this.uploads.list(tenant, slice) : [];
    const folders = (source ?? "anthropic") === "anthropic" ? this.#listFolders(tenant) : [];
    return [...uploads.map(asListed), ...folders.filter(({ position }) => position < after)].slice(0, limit);
  }

  /** A folder has only its present version, which stands for any that is asked for. */
  async version(tenant: string, skillId: string, version: string): Promise<SkillVersion | undefined> {
    const inFolder = this.folderVersion(tenant, skillId);
    if (inFolder || !SKILL_ID.test(skillId) || !SKILL_ID.test(version)) return inFolder;
    return this.uploads.version(tenant, skillId, version);
  }

  async versions(tenant: string, skillId: string, slice: Slice, order: "asc" | "desc"): Promise<SkillVersion[]> {
    const inFolder = this.folderVersion(tenant, skillId);
    return inFolder ? [inFolder] : this.uploads.versions(tenant, skillId, slice, order);
  }

  folderVersion(tenant: string, skillId: string): SkillVersion | undefined {
    return this.#folder(tenant, skillId)?.version;
  }

  /** The folders that every request with code gets. */
  always(tenant: string): SkillVersion[] {
    return this.#foldersOf(tenant).flatMap(({ always, version }) => (always ? version : []));
  }

  /** The files as a zip, inside one folder that is named as the skill. */
  async open(tenant: string, version: SkillVersion): Promise<Chunks> {
    const folder = this.#folder(tenant, version.skillId);
    const zip = folder ? Readable.from([folder.zip]) : await this.uploads.open(tenant, version);
    // The model may read this, so it has no id.
    if (!zip) throw new CallpenError("not_found", "This version of the skill has been deleted.");
    return zip;
  }

  #foldersOf(tenant: string): FolderSkill[] {
    return this.#folders.filter(({ tenants }) => tenants?.includes(tenant) ?? true);
  }

  #folder(tenant: string, id: string): FolderSkill | undefined {
    return this.#foldersOf(tenant).find(({ version }) => version.skillId === id);
  }

  #listFolders(tenant: string): ListedSkill[] {
    return this.#foldersOf(tenant).map(({ version }, index) => {
      const { skillId: id, name, number } = version;
      const skill = { id, name, label: name, firstNumber: number, lastNumber: number, latest: version };
      return { ...skill, source: "anthropic", position: -1 - index };
    });
  }
}

export function asListed(upload: Skill): ListedSkill {
  return { ...upload, source: "custom", position: upload.firstNumber };
}
