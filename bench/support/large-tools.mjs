// Host tools with large inputs and results, for a gateway to load.
const anything = { type: "object" };
const documents = [];

export default [
  { name: "echo", description: "Returns its input.", input: anything, run: (input) => input },
  {
    name: "write_document",
    description: "Makes one more document of 12 MB, and keeps it.",
    input: anything,
    run: () => documents.push(Buffer.alloc(12e6, `{"document": ${documents.length}}\n`).toString()),
  },
  { name: "document", description: "Returns a document.", input: anything, run: ({ n }) => documents[n] },
];
