// Environment variables in the settings of a tool source. Pure.

/** `${NAME}`, `${env:NAME}` and `${NAME:-default}`. */
const VARIABLE = /\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}/g;

/** Adds each variable that it fills in to `used`, since their names tell which values are credentials. */
export function fillVariables(text: string, environment: NodeJS.ProcessEnv, used: Record<string, string>): string {
  return text.replace(VARIABLE, (_whole, variable: string, fallback: string | undefined) => {
    const value = environment[variable] || (fallback ?? environment[variable]);
    if (value === undefined) throw new Error(`the environment variable ${variable} is not set`);
    used[variable] = value;
    return value;
  });
}
