// What the model reads in the plain style. A small model follows every cue, so measure a change with `callpen eval`.
// docs/models.md has what was tried.
import { PLAIN_PROMPT_HEAD } from "../../core/style.ts";
import type { Catalogue } from "../../tools/catalogue.ts";
import { aboutSearch } from "../code-tool.ts";

/** It shows no other fence and names no input folder or library, since the model would use them for no reason. */
const ABOUT_RUNNING = `${PLAIN_PROMPT_HEAD}. To do so, reply with one short \`\`\`python block and nothing else. \
It runs at once, and you get back what it prints. Then answer the user in one sentence, with no code. \
Variables are kept between scripts. If the user asks only to see code, label its block as text. \
If the user asks for a file, save it in outputs/.`;

const EXAMPLES = `Examples, with other functions than yours. \
A comment first says what you have, and which functions lead from it to the answer.

User: Who wrote the book in loan L-7?
You:
\`\`\`python
# I have a loan_id. get_loan gives its isbn, and get_book gives the author.
loan = get_loan(loan_id="L-7")
book = get_book(isbn=loan["isbn"])
print(book["author"])
\`\`\`
User: <output>
A-52
</output>
You: The author is A-52.

User: Which overdue book is the thickest?
You:
\`\`\`python
# I have no id. list_loans gives isbn and overdue, but not thickness, so I call get_book for each.
books = [get_book(isbn=loan["isbn"]) for loan in list_loans() if loan["overdue"]]
print(max(books, key=lambda book: book["thickness"])["isbn"])
\`\`\``;

const ABOUT_FUNCTIONS = `These functions are built in, and work on real data. \
Call them directly; never import or define them, or make up their results.`;

export function plainPrompt(catalogue: Catalogue): string {
  const signatures = catalogue.signatures();
  const paragraphs = [
    ABOUT_RUNNING,
    catalogue.size > 0 && EXAMPLES,
    signatures && ABOUT_FUNCTIONS,
    signatures,
    aboutSearch(catalogue),
  ];
  return paragraphs.filter(Boolean).join("\n\n");
}
