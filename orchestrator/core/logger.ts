import { z } from "zod";

type Log = (fields: object, message: string) => void;

/** The part of a pino logger that callpen uses. Logs never hold code, tool input or results. */
export interface Logger {
  debug: Log;
  info: Log;
  warn: Log;
  error: Log;
}

const ignore: Log = () => {};

export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

const isLogger = (value: unknown): boolean =>
  Object.keys(silentLogger).every((level) => typeof (value as Record<string, unknown> | null)?.[level] === "function");

export const loggerSchema = z.custom<Logger>(isLogger, "must be a pino logger").default(() => silentLogger);
