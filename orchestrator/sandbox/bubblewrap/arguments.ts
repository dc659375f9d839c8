// The sandbox's view of the world, as bwrap options.
import { MIB } from "../../core/limits.ts";
import type { ResourceLimits } from "../backend.ts";
import { GUEST_UID, guestEnvironment, SHARED_MEMORY_MB, SKILLS_DIR, WORKSPACE } from "../guest.ts";
import type { Software } from "./software.ts";

/** Descriptors that the launcher passes on to bwrap. */
export const FD = { options: 3, seccomp: 4, passwd: 5, hosts: 6, info: 7, bytecode: 8, listener: 10 } as const;

export const PASSWD = `sandbox:x:${GUEST_UID}:${GUEST_UID}::${WORKSPACE}:/bin/bash\n`;
export const HOSTS = "127.0.0.1 localhost sandbox\n";

export function sandboxOptions({ diskMb, cpus }: ResourceLimits, software: Software): string[] {
  const environment = { ...software.environment, ...guestEnvironment(cpus) };
  const tmpfs = (path: string, sizeMb: number) => ["--perms", "1777", "--size", `${sizeMb * MIB}`, "--tmpfs", path];
  return [
    // Each by name, since --unshare-all goes on without a user namespace if it gets none.
    ["--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"],
    ["--disable-userns", "--new-session", "--as-pid-1", "--cap-drop", "ALL"],
    ["--uid", `${GUEST_UID}`, "--gid", `${GUEST_UID}`, "--hostname", "sandbox"],
    ["--seccomp", `${FD.seccomp}`, "--info-fd", `${FD.info}`],
    ["--clearenv", ...Object.entries(environment).flatMap((entry) => ["--setenv", ...entry])],
    software.mounts,
    ["--file", `${FD.passwd}`, "/etc/passwd", "--file", `${FD.hosts}`, "/etc/hosts"],
    ["--proc", "/proc", "--dev", "/dev"],
    tmpfs("/dev/shm", SHARED_MEMORY_MB),
    tmpfs("/tmp", diskMb),
    tmpfs(WORKSPACE, diskMb),
    tmpfs(SKILLS_DIR, diskMb),
    // Both are otherwise writable memory with no size.
    ["--remount-ro", "/dev", "--remount-ro", "/"],
    ["--chdir", WORKSPACE],
  ].flat();
}
