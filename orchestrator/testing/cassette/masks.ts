// Keeps values out of a cassette. Each value gets a stand-in of its own, such as `__email_2__`, so that code which tells
// values apart still does. A replay puts back every value that it is given, or that it learns from the application.
import { sortedJson } from "./compare.ts";
import type { Recording } from "./format.ts";
import { mapText } from "./json.ts";
import type { CassetteOptions } from "./options.ts";
import { depthOf, everywhere, type Replacement, replaceAll } from "./replace.ts";

/**
 * A number's stand-in is a number, so that JSON and Python stay valid: these digits, 2 for the mask's position among the
 * names, and 7 for the value. That is as many as a JavaScript number holds exactly. Cassettes hold both forms.
 */
const NUMERIC_HEAD = "900900";
const SERIAL_DIGITS = 7;
/** How such a value must be written depends on the quotes around it, so it is put back only as a whole string. */
const NEEDS_ESCAPES = /["'\\\p{Cc}]/u;

export class Masks {
  readonly #names: string[];
  /** Matches a stand-in, as its only group. */
  readonly #standIn: RegExp;
  readonly #replacements: Replacement[] = [];
  readonly #inFile: Set<string>;
  readonly #valueOf = new Map<string, string>();
  readonly #standInOf = new Map<string, string>();
  #lastSerial = 0;

  constructor(rules: CassetteOptions["mask"] = {}, stored: Recording) {
    this.#names = [...new Set([...(stored.masked ?? []), ...Object.keys(rules)])];
    const forms = this.#names.map((name) => `__${name}_\\d+__|${this.#numericHead(name)}\\d{${SERIAL_DIGITS}}`);
    this.#standIn = new RegExp(`(${forms.join("|") || "(?!)"})`, "g");
    this.#inFile = new Set(this.standInsIn(stored));
    for (const standIn of this.#inFile) {
      const serial = /(\d+)__$/.exec(standIn)?.[1] ?? standIn.slice(-SERIAL_DIGITS);
      this.#lastSerial = Math.max(this.#lastSerial, Number(serial));
    }
    for (const [name, rule] of Object.entries(rules)) {
      if (rule instanceof RegExp) {
        const by = (value: string): string =>
          this.#standInOf.get(value) ?? this.#assign(name, ++this.#lastSerial, value);
        this.#replacements.push({ pattern: everywhere(rule), by });
      } else if (rule !== undefined) {
        const standIn = this.#assign(name, 0, rule);
        this.#replacements.push({ pattern: spellingsOf(rule), by: () => standIn });
      }
    }
  }

  /** What is hidden already stays as it is. */
  hide<T>(value: T): T {
    if (this.#replacements.length === 0) return value;
    return mapText(value, (given) => {
      let text = given;
      // The deepest reading first, or the n of `\n` could be taken for the start of a value.
      for (let depth = depthOf(text); depth >= 0; depth--) {
        text = this.outsideStandIns(text, (part) => replaceAll(part, this.#replacements, depth));
      }
      return text;
    });
  }

  /** Hides values wherever the traffic can have them, and leaves the file's own fields and the token counts alone. */
  hideIn({ format, version, tools, exchanges, calls }: Recording): Recording {
    return {
      format,
      version,
      masked: this.#names.length > 0 ? this.#names : undefined,
      tools: this.hide(tools),
      exchanges: exchanges.map(({ route, continues, settings, messages, reply, answer, ...others }) => ({
        route,
        continues,
        settings: this.hide(settings),
        messages: this.hide(messages),
        reply: reply && { ...this.hide({ ...reply, usage: {} }), usage: reply.usage },
        answer: route === "count_tokens" ? answer : this.hide(answer),
        ...others,
      })),
      calls: calls.map((call) => ({
        ...call,
        tool: this.hide(call.tool),
        input: this.hide(call.input),
        text: this.hide(call.text),
      })),
    };
  }

  /** Puts back the values that are known. */
  reveal<T>(value: T): T {
    if (this.#valueOf.size === 0) return value;
    return mapText(value, (text) =>
      text.replace(this.#standIn, (standIn) => {
        const known = this.#valueOf.get(standIn) ?? standIn;
        return standIn === text || !NEEDS_ESCAPES.test(known) ? known : standIn;
      }),
    );
  }

  outsideStandIns(text: string, change: (part: string) => string): string {
    return text
      .split(this.#standIn)
      .map((part, index) => (index % 2 === 0 ? change(part) : part))
      .join("");
  }

  standInsIn(value: unknown): string[] {
    return this.#names.length > 0 ? (sortedJson(value).match(this.#standIn) ?? []) : [];
  }

  /** The same text for any two values that differ only in which stand-ins they have. */
  outline(value: unknown): string {
    return sortedJson(value).replace(this.#standIn, "\0");
  }

  /**
   * Whether each of today's stand-ins can mean the same as the recorded one in its place. A value that the cassette has
   * not met can take the place of any that is still unknown, and from then on is known as that one.
   */
  align(today: readonly string[], recorded: readonly string[]): boolean {
    const learnt = new Map<string, string>();
    const placed = new Set<string>();
    for (const [at, now] of today.entries()) {
      const then = recorded[at] as string;
      if (now === then) continue;
      const value = this.#valueOf.get(now);
      if (value === undefined) return false;
      const known = this.#valueOf.get(then) ?? learnt.get(then);
      if (known === value) continue;
      if (known !== undefined || this.#inFile.has(now) || placed.has(now)) return false;
      learnt.set(then, value);
      placed.add(now);
    }
    for (const [standIn, value] of learnt) this.#pair(standIn, value);
    return true;
  }

  #assign(name: string, serial: number, value: string): string {
    const numeric = this.#numericHead(name) + String(serial).padStart(SERIAL_DIGITS, "0");
    const standIn = /^-?\d+(\.\d+)?$/.test(value) ? numeric : `__${name}_${serial}__`;
    this.#pair(standIn, value);
    return standIn;
  }

  #pair(standIn: string, value: string): void {
    this.#valueOf.set(standIn, value);
    this.#standInOf.set(value, standIn);
  }

  #numericHead(name: string): string {
    return NUMERIC_HEAD + String(this.#names.indexOf(name)).padStart(2, "0");
  }
}

/** As it is, as a part of a URL, and as the bytes of a binary result. */
function spellingsOf(value: string): RegExp {
  const inQuery = new URLSearchParams({ "": value }).toString().slice(1);
  const spellings = [encodeURIComponent(value), inQuery, Buffer.from(value).toString("latin1"), value];
  return new RegExp(spellings.map((each) => each.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "g");
}
