// What each run is to do, drawn from a seed, and the script that does it.
import { createHash, hash } from "node:crypto";

/** Whole numbers below a bound, the same for the same seed. */
export function seeded(seed: string): (below: number) => number {
  let drawn = 0;
  return (below) => hash("sha256", `${seed} ${drawn++}`, "buffer").readUInt32BE() % below;
}

export type Draw = ReturnType<typeof seeded>;

export interface PlannedCall {
  /** `guarded` needs approval, and `lookup` is the client's. */
  tool: "effect" | "guarded" | "lookup";
  key: string;
  ms: number;
  isDenied: boolean;
}

export interface PlannedFile {
  name: string;
  size: number;
  mode: number;
}

export interface PlannedRun {
  /** The calls of a wave are gathered. */
  waves: PlannedCall[][];
  kept: PlannedFile[];
  outputs: PlannedFile[];
}

export const ONLY_LOOK: PlannedRun = { waves: [], kept: [], outputs: [] };

export const contentOf = ({ name, size }: PlannedFile) =>
  createHash("shake256", { outputLength: size }).update(name).digest();

/** One in eight is more than one chunk of the link. */
export function planFile(name: string, draw: Draw): PlannedFile {
  return { name, size: draw(8) ? draw(40_000) : 600_000 + draw(600_000), mode: [0o600, 0o644, 0o755][draw(3)] };
}

export function planRun(name: string, draw: Draw): PlannedRun {
  const some = (count: number, make) => Array.from({ length: count }, (_, index) => make(index));
  const call = (key: string) => {
    const tool = ["effect", "effect", "effect", "effect", "lookup", "lookup", "guarded"][draw(7)];
    return { tool, key, ms: [0, 30, 150][draw(3)], isDenied: tool === "guarded" && draw(3) === 0 };
  };
  return {
    waves: some(1 + draw(3), (wave) => some(1 + draw(3), (index) => call(`${name}-call${wave}.${index}`))),
    kept: some(draw(2), () => planFile(`${name}-kept`, draw)),
    outputs: some(draw(3), (index) => planFile(`${name}-output${index}`, draw)),
  };
}

/** The plan comes in the client tool's description. A script that was run again from the top would have a new secret. */
const codeOf = (run: number) => `import hashlib, os, pathlib, re
plan = json.loads(re.search(r"PLAN (.*])", lookup.__doc__)[1])[${run}]
report = {"earlierSecret": globals().get("secret"), "files": {}, "calls": {}}
secret = report["secret"] = os.urandom(8).hex()
for path in pathlib.Path().rglob("*"):
    if path.is_file():
        mode = f" {path.stat().st_mode & 0o777:o}" if path.parent.name == "kept" else ""
        report["files"][str(path)] = hashlib.sha256(path.read_bytes()).hexdigest() + mode

def write(folder):
    os.makedirs(folder, exist_ok=True)
    for file in plan[folder]:
        path = pathlib.Path(folder, file["name"])
        path.write_bytes(hashlib.shake_256(path.name.encode()).digest(file["size"]))
        path.chmod(file["mode"])

async def call(tool, key, ms, **_):
    try:
        report["calls"][key] = await globals()[tool](key=key, secret=secret, ms=ms)
    except Exception as error:
        report["calls"][key] = repr(error)

write("kept")
for wave in plan["waves"]:
    await asyncio.gather(*(call(**each) for each in wave))
write("outputs")
print(json.dumps(report))`;

/** Two runs in each turn, so that faults also fall between runs. No conversation comes near this many turns. */
export const SCRIPT = Array(20)
  .fill([{ code: codeOf(0) }, { code: codeOf(1) }, { text: "Done." }])
  .flat();
