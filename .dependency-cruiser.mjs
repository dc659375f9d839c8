// The rules for imports, which `npm run lint` enforces. They hold for type-only and dynamic imports too.

/** From the top down, as in docs/architecture.md. A layer may import itself and any layer below it. */
const LAYERS = [
  ["cli/"],
  ["eval/"],
  ["index.ts", "pen.ts", "conversation.ts", "mcp/", "testing/"],
  ["wiring/", "config.ts"],
  ["gateway/"],
  ["turn/"],
  ["upstreams/", "skills/"],
  ["durable/"],
  ["container/"],
  ["run/"],
  ["gate/"],
  ["tools/"],
  ["sandbox/"],
  ["store/", "observe/"],
  ["core/"],
];

const pathsOf = (layers) => layers.flat().map((name) => `^orchestrator/${name.replace(".", "[.]")}`);

export default {
  forbidden: [
    ...LAYERS.slice(1).map((layer, index) => ({
      name: "imports-point-down",
      from: { path: pathsOf([layer]) },
      to: { path: pathsOf(LAYERS.slice(0, index + 1)) },
    })),
    { name: "imports-point-down", from: { path: "^protocol/" }, to: { path: "^orchestrator/" } },
    { name: "no-circles", from: {}, to: { circular: true } },
    // By its own name the package is its top layer, whether or not it has been built.
    { name: "no-import-of-callpen", from: {}, to: { path: "^(callpen($|/)|dist/)" } },
  ].map((rule) => ({ ...rule, severity: "error" })),
  options: {
    // TypeScript 7 has no JavaScript API to parse with.
    parser: "swc",
    doNotFollow: { path: "node_modules|^dist/" },
  },
};
