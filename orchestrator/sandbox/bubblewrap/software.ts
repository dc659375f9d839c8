// Where a sandbox's programs and libraries come from: the system, a virtual environment on it, or an image's files.
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { CallpenError } from "../../core/errors.ts";
import { SKILLS_DIR, WORKSPACE } from "../guest.ts";
import { firstUnreadable } from "./readable.ts";

export const SYSTEM_PYTHON = "/usr/bin/python3";

export interface SoftwareOptions {
  venv?: string | undefined;
  root?: string | undefined;
}

export interface Software {
  /** The bwrap options that mount the software, read-only. */
  mounts: string[];
  environment: Record<string, string>;
  /** An absolute path, so that a broken Python is never replaced by the next one on the PATH. */
  python: string;
  /** Names the software in the backend's description. The system's own has no label. */
  label?: string;
}

// What the distribution installed. Not /usr whole: /usr/local, /usr/src and /usr/etc hold the machine's own files.
const SYSTEM_PATHS = [
  ...["/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share", "/bin", "/lib", "/lib64"],
  ...["/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/etc/matplotlibrc"],
];
const PROGRAM_FOLDERS = ["/usr/local/bin", "/usr/bin", "/bin"];
const PATH = PROGRAM_FOLDERS.join(":");
const DEBIAN_FD = "/usr/bin/fdfind";
const OWN_FOLDERS = ["/dev", "/proc", "/tmp", WORKSPACE, SKILLS_DIR];
/** /etc is mounted entry by entry, to leave room for the sandbox's own passwd and hosts. */
const NOT_FROM_AN_IMAGE = [...OWN_FOLDERS, "/sys", "/run", "/etc", "/etc/passwd", "/etc/hosts"];

export async function findSoftware({ venv, root }: SoftwareOptions): Promise<Software> {
  if (root) return imageRoot(root);
  return venv ? virtualEnvironment(venv) : system();
}

function system(): Software {
  const mounts = [
    ...SYSTEM_PATHS.flatMap((path) => show("/", path)),
    ...["--symlink", SYSTEM_PYTHON, "/usr/local/bin/python"],
    ...(existsSync(DEBIAN_FD) ? ["--symlink", DEBIAN_FD, "/usr/local/bin/fd"] : []),
  ];
  return { mounts, environment: { PATH }, python: SYSTEM_PYTHON };
}

async function virtualEnvironment(given: string): Promise<Software> {
  const refuse = refuser("venv", given);
  const folder = await readableFolder(given, "whole", refuse);
  const cure = `Make it with \`${SYSTEM_PYTHON} -m venv\`, or use sandbox.root for another Python.`;
  const configFile = join(folder, "pyvenv.cfg");
  if (!existsSync(configFile)) throw refuse(`has no pyvenv.cfg, so it is no virtual environment. ${cure}`);
  const config = readFileSync(configFile, "utf8");
  const home = /^home *= *(.*?)\s*$/m.exec(config)?.[1] ?? "an unknown folder";
  if (!isSystemPath(home)) throw refuse(`is based on the Python in ${home}, which a sandbox cannot see. ${cure}`);
  const python = join(folder, "bin", "python3");
  if (!existsSync(python)) throw refuse(`has no working bin/python3. ${cure}`);
  // After an upgrade of the system's Python, the environment would still start, but find none of its packages.
  const madeFor = /^version(?:_info)? *= *(\d+\.\d+)/m.exec(config)?.[1];
  const runs = /\d+\.\d+/.exec(basename(realpathSync(python)))?.[0];
  if (madeFor && runs && madeFor !== runs) throw refuse(`was made for Python ${madeFor}, but runs ${runs}. ${cure}`);

  // Its scripts name their Python by the path at which it was made, so it keeps that path.
  const places = [...new Set([folder, resolve(given)])];
  const clash = OWN_FOLDERS.find((own) => places.some((place) => isWithin(place, own)));
  if (clash) throw refuse(`is under ${clash}, of which a sandbox has its own. Make it elsewhere, as under /opt.`);
  if (folder.includes(":")) throw refuse("has a colon in its path, so it cannot be on a PATH. Make it elsewhere.");
  const binds = places.filter((place) => !isSystemPath(place)).flatMap((place) => ["--ro-bind", folder, place]);
  return {
    mounts: [...system().mounts, ...binds],
    environment: { PATH: `${folder}/bin:${PATH}`, VIRTUAL_ENV: folder },
    python,
    label: `venv ${folder}`,
  };
}

async function imageRoot(given: string): Promise<Software> {
  const refuse = refuser("root", given);
  // Only the folder itself: every image has files that are for root alone.
  const folder = await readableFolder(given, "top", refuse);
  if (folder === "/") throw refuse("is this machine's own root, whose files a sandbox must not see.");
  const python = PROGRAM_FOLDERS.map((path) => `${path}/python3`).find((path) => entryAt(join(folder, path)));
  if (!python) throw refuse(`has no python3 in ${PROGRAM_FOLDERS.join(", ")}. Unpack an image with Python there.`);
  const within = (path: string): string[] =>
    entryAt(join(folder, path))?.isDirectory() ? readdirSync(join(folder, path)).map((name) => join(path, name)) : [];
  const paths = [...within("/"), ...within("/etc")].filter((path) => !NOT_FROM_AN_IMAGE.includes(path));
  return {
    mounts: paths.flatMap((path) => show(folder, path)),
    environment: { PATH },
    python,
    label: `root ${folder}`,
  };
}

type Refuse = (problem: string) => CallpenError;

function refuser(setting: keyof SoftwareOptions, given: string): Refuse {
  return (problem) => new CallpenError("invalid_option", `sandbox.${setting}: ${resolve(given)} ${problem}`);
}

async function readableFolder(given: string, depth: "whole" | "top", refuse: Refuse): Promise<string> {
  if (!existsSync(given)) throw refuse("does not exist, or this user may not reach it.");
  if (!statSync(given).isDirectory()) throw refuse("is not a folder. If it is an archive, unpack it first.");
  const folder = realpathSync(given);
  const blocked = await firstUnreadable(folder, depth);
  if (!blocked) return folder;
  const cure = isWithin(blocked, folder) ? `Run \`chmod -R a+rX ${folder}\`.` : "Keep it elsewhere, as under /opt.";
  throw refuse(`cannot be read by the unprivileged user that runs sandboxes: ${blocked} is closed to it. ${cure}`);
}

/** A link stays a link, so that it is followed inside the sandbox and never on the host. */
function show(root: string, path: string): string[] {
  const source = join(root, path);
  const entry = entryAt(source);
  if (entry?.isSymbolicLink()) return ["--symlink", readlinkSync(source), path];
  return entry?.isDirectory() || entry?.isFile() ? ["--ro-bind", source, path] : [];
}

const entryAt = (path: string) => lstatSync(path, { throwIfNoEntry: false });
const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(`${folder}/`);
const isSystemPath = (path: string): boolean => SYSTEM_PATHS.some((folder) => isWithin(path, folder));
