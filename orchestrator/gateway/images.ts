// A model's API refuses a whole conversation for one image that is not what its label says, so the bytes decide. Pure.

/** The kinds that models take, by how they begin, in hex. */
const SIGNATURES = Object.entries({
  "image/png": /^89504e470d0a1a0a/,
  "image/jpeg": /^ffd8ff/,
  "image/gif": /^474946383[79]61/,
  "image/webp": /^52494646.{8}57454250/,
});

export function imageTypeOf(bytes: Buffer): string | undefined {
  const head = bytes.toString("hex", 0, 12);
  return SIGNATURES.find(([, signature]) => signature.test(head))?.[0];
}
