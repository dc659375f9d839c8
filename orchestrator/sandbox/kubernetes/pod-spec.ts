// The pod of one sandbox. It meets the restricted Pod Security Standard. Pure.
import { createHash } from "node:crypto";
import type { V1Container, V1Pod } from "@kubernetes/client-node";
import { type Limits, limitsSchema, MIB, seconds } from "../../core/limits.ts";
import type { BackendOptions } from "../backend.ts";
import {
  connectCommand,
  GUEST_UID,
  guestCommand,
  guestEnvironment,
  SHARED_MEMORY_MB,
  SKILLS_DIR,
  WORKSPACE,
} from "../guest.ts";
import type { KubernetesOptions } from "./options.ts";

export const DEPLOYMENT_LABEL = "callpen.deployment";
export const SANDBOX_LABEL = "callpen.sandbox";

export const GUEST_CONTAINER = "sandbox";
/**
 * Every exec goes here. An exec is not under the supervisor's seccomp filter, so code that could see it could take it
 * over through /proc, and open sockets. This container shares nothing with the code but the supervisor's address.
 */
export const LINK_CONTAINER = "link";

export const DEFAULT_IMAGE = "callpen-sandbox:data";
/** Time for a first pull of the image. */
export const START_TIMEOUT_MS = 120_000;

// On cgroup v2 the kubelet has the whole container killed at its memory limit. So `memoryMb` is an rlimit, which Python
// survives, and the cgroup is a backstop with room for the supervisor, or for a runtime's own kernel too.
const SUPERVISOR_MEMORY_MB = 32;
const RUNTIME_MEMORY_MB = 192;
const DAY_S = 86_400;

export interface SpecOptions extends BackendOptions {
  limits: BackendOptions["limits"] & Partial<Pick<Limits, "lifetimeMs">>;
  image?: string | undefined;
  kubernetes?: KubernetesOptions | undefined;
}

export function podName(id: string): string {
  return `callpen-${id}`;
}

/** The kernel counts the process rlimit by user across the node, so sandboxes that shared a user would share it. */
function userOf(id: string): number {
  return 2 ** 30 + (createHash("sha256").update(id).digest().readUInt32BE() % 2 ** 29);
}

/** Returns the function that gives a sandbox's pod. */
export function podTemplate({ deployment, limits, image, kubernetes = {} }: SpecOptions): (id: string) => V1Pod {
  const {
    runtimeClassName,
    nodeSelector,
    tolerations,
    annotations,
    requests,
    startTimeoutMs = START_TIMEOUT_MS,
  } = kubernetes;
  const environment = { ...guestEnvironment(limits.cpus), CALLPEN_START_SECONDS: seconds(startTimeoutMs) };
  const { lifetimeMs = limitsSchema.parse({}).lifetimeMs } = limits;
  const memoryMb = limits.memoryMb + (runtimeClassName ? RUNTIME_MEMORY_MB : SUPERVISOR_MEMORY_MB);
  const folders = [
    { name: "workspace", mountPath: WORKSPACE, sizeMb: limits.diskMb },
    { name: "tmp", mountPath: "/tmp", sizeMb: limits.diskMb },
    { name: "skills", mountPath: SKILLS_DIR, sizeMb: limits.diskMb },
    { name: "shm", mountPath: "/dev/shm", sizeMb: SHARED_MEMORY_MB },
  ];
  const common = (user: number): Omit<V1Container, "name"> => ({
    image: image ?? DEFAULT_IMAGE,
    // The default image is in no registry, so whatever a pull found under its name would be a stranger's.
    imagePullPolicy: image ? "IfNotPresent" : "Never",
    // A file on the node's disk that anyone may write, without bound. So it goes where only root can look.
    terminationMessagePath: "/root/termination-log",
    terminationMessagePolicy: "FallbackToLogsOnError",
    securityContext: {
      runAsUser: user,
      runAsGroup: user,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    },
  });
  const guest: V1Container = {
    name: GUEST_CONTAINER,
    command: guestCommand({ addressSpaceBytes: limits.memoryMb * MIB, processes: limits.processes, noNetwork: true }),
    env: Object.entries(environment).map(([name, value]) => ({ name, value })),
    workingDir: WORKSPACE,
    volumeMounts: folders.map(({ name, mountPath }) => ({ name, mountPath })),
    resources: {
      limits: quantities(limits.cpus, memoryMb),
      requests: quantities(Math.min(requests?.cpus ?? 0.01, limits.cpus), Math.min(requests?.memoryMb ?? 64, memoryMb)),
    },
  };
  const link: V1Container = {
    ...common(GUEST_UID),
    name: LINK_CONTAINER,
    command: connectCommand("wait"),
    workingDir: "/",
    resources: { limits: quantities(0.5, 64), requests: quantities(0.005, 8) },
  };

  return (id) => ({
    metadata: {
      name: podName(id),
      labels: { [DEPLOYMENT_LABEL]: deployment, [SANDBOX_LABEL]: id },
      annotations,
    },
    spec: {
      containers: [{ ...common(userOf(id)), ...guest }, link],
      volumes: folders.map(({ name, sizeMb }) => ({ name, emptyDir: { medium: "Memory", sizeLimit: `${sizeMb}Mi` } })),
      securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      hostname: "sandbox",
      dnsPolicy: "None",
      dnsConfig: { nameservers: ["127.0.0.1"] },
      restartPolicy: "Never",
      // Nothing in it has anything to save. With 0 the pod would be forgotten before its node had ended it.
      terminationGracePeriodSeconds: 1,
      // The extra day is for its wait in the warm pool.
      activeDeadlineSeconds: kubernetes.activeDeadlineSeconds ?? Math.ceil(lifetimeMs / 1000) + DAY_S,
      imagePullSecrets: kubernetes.imagePullSecrets?.map((name) => ({ name })),
      runtimeClassName,
      nodeSelector,
      tolerations,
    },
  });
}

function quantities(cpus: number, memoryMb: number): Record<string, string> {
  return { cpu: `${Math.round(cpus * 1000)}m`, memory: `${memoryMb}Mi` };
}
