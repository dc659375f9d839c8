// OpenAI's routes for the containers of its code interpreter, and for their files.
import { type Context, Hono } from "hono";
import { z } from "zod";
import { parseOrThrow } from "../../core/errors.ts";
import type { StoredFile } from "../../store/files.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import { readJson } from "../body.ts";
import type { DoorServices } from "../door.ts";
import type { Env } from "../env.ts";
import { whoOf } from "../identity.ts";
import { pageOf, unixTime } from "../openai/lists.ts";
import { sendOutput } from "../send-file.ts";
import { receiveUpload } from "../upload.ts";
import { ContainerFiles, type ContainerNote } from "./files.ts";
import { containerSettings, MAX_FILES } from "./settings.ts";

const newContainer = z.object({ name: z.string().max(256), ...containerSettings });
const storedFile = z.object({ file_id: z.string() });

export function containersRoutes(services: DoorServices): Hono<Env> {
  const { registry, files, conversations, limits } = services;
  const routes = new Hono<Env>();
  const idIn = (c: Context<Env>): string => c.req.param("id") as string;
  const filesOf = async (c: Context<Env>): Promise<ContainerFiles> => {
    const found = new ContainerFiles(services, whoOf(c), idIn(c));
    await found.check();
    return found;
  };

  async function storedFileIn(c: Context<Env>): Promise<StoredFile> {
    const { file_id } = parseOrThrow(storedFile, (await readJson(c.req.raw)).json, "invalid_request");
    return files.present(whoOf(c), file_id);
  }

  async function uploadIn(c: Context<Env>): Promise<StoredFile> {
    const { blob, name, mimeType } = await receiveUpload(c.req.raw, files.blobs, c.get("tenant"), limits.fileBytes);
    return files.add(whoOf(c), { name, mimeType, downloadable: false, lastsMs: limits.fileLifetimeMs }, blob);
  }

  routes.post("/", async (c) => {
    const who = whoOf(c);
    const { name, file_ids } = parseOrThrow(newContainer, (await readJson(c.req.raw)).json, "invalid_request");
    for (const id of file_ids ?? []) await files.present(who, id);
    await conversations.checkRoom(who.tenant);
    // It takes no sandbox until code runs in it.
    const container = await registry.create(who);
    container.release();
    const own = new ContainerFiles(services, who, container.id);
    const { content } = await own.note(name);
    await own.add(await own.list(file_ids ?? []));
    return c.json(containerObjectOf(container.id, content));
  });

  routes.get("/:id", async (c) => c.json(containerObjectOf(idIn(c), (await (await filesOf(c)).note()).content)));

  routes.delete("/:id", async (c) => {
    const own = await filesOf(c);
    await (await registry.take(whoOf(c), idIn(c), c.req.raw.signal)).discard();
    await own.removeAll();
    return c.json({ id: idIn(c), object: "container.deleted", deleted: true });
  });

  routes.post("/:id/files", async (c) => {
    const own = await filesOf(c);
    if ((await own.list()).length >= MAX_FILES) throw invalidRequest(`A container may have ${MAX_FILES} files.`);
    await conversations.checkRoom(c.get("tenant"));
    const isJson = c.req.header("content-type")?.startsWith("application/json");
    const { id } = await (isJson ? storedFileIn(c) : uploadIn(c));
    const named = (await own.list([id])).filter((file) => file.id === id);
    await own.add(named, { isOwn: !isJson });
    return c.json(fileObjectOf(idIn(c), await own.get(id)));
  });

  routes.get("/:id/files", async (c) => {
    const all = (await (await filesOf(c)).list()).map((file) => fileObjectOf(idIn(c), file));
    return c.json(pageOf(all, c.req.query()));
  });

  const fileOf = async (c: Context<Env>): Promise<StoredFile> => (await filesOf(c)).get(c.req.param("file") as string);
  routes.get("/:id/files/:file", async (c) => c.json(fileObjectOf(idIn(c), await fileOf(c))));
  routes.get("/:id/files/:file/content", async (c) => sendOutput(c, files, await fileOf(c)));

  routes.delete("/:id/files/:file", async (c) => {
    const own = await filesOf(c);
    const file = await own.get(c.req.param("file"));
    await own.remove(file);
    return c.json({ id: file.id, object: "container.file.deleted", deleted: true });
  });
  return routes;
}

function containerObjectOf(id: string, { name, createdAt }: ContainerNote): object {
  return { id, object: "container", name, status: "running", created_at: unixTime(createdAt) };
}

function fileObjectOf(containerId: string, { id, name, size, downloadable, createdAt }: StoredFile): { id: string } {
  const [source, folder] = downloadable ? ["assistant", "outputs"] : ["user", "inputs"];
  const fields = { object: "container.file", container_id: containerId, bytes: size, created_at: unixTime(createdAt) };
  return { id, ...fields, ...{ source, path: `/workspace/${folder}/${name}` } };
}
