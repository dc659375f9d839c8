// Open WebUI on loopback, with two accounts.
import type { Page } from "playwright-core";
import { expect } from "vitest";
import { tempFolder } from "../support/child.ts";
import { startProgram } from "./programs.ts";

const OFFLINE = {
  OFFLINE_MODE: "true",
  ENABLE_OLLAMA_API: "false",
  // Otherwise it loads a model for embeddings, which needs PyTorch.
  RAG_EMBEDDING_ENGINE: "openai",
  BYPASS_EMBEDDING_AND_RETRIEVAL: "true",
};

const accountOf = (name: string) => ({ name, email: `${name}@example.com`, password: "dummy-Passw0rd!" });

export async function startOpenWebUi(url: string, settings: Record<string, string>): Promise<void> {
  const args = ["serve", "--host", "127.0.0.1", "--port", new URL(url).port];
  await startProgram("open-webui", args, `${url}/health`, { ...OFFLINE, DATA_DIR: tempFolder(), ...settings });

  async function post(route: string, body: object, headers = {}) {
    const request = { method: "POST", headers: { "content-type": "application/json", ...headers } };
    const response = await fetch(`${url}/api/v1/auths/${route}`, { ...request, body: JSON.stringify(body) });
    expect(response.status).toBe(200);
    return response.json();
  }
  // The first account is the admin's.
  const { token } = await post("signup", accountOf("asker"));
  await post("add", { ...accountOf("colleague"), role: "user" }, { authorization: `Bearer ${token}` });
}

export async function signIn(page: Page, url: string, name: "asker" | "colleague"): Promise<void> {
  const { email, password } = accountOf(name);
  await page.goto(url);
  await page.locator("input[type=email]").fill(email);
  await page.locator("input[type=password]").fill(password);
  await page.getByRole("button", { name: "Sign in", exact: true }).click();
  await page.locator("#chat-input").waitFor();
}

/** As its menu does. */
export async function signOut(page: Page, url: string): Promise<void> {
  await page.goto(`${url}/health`);
  await page.evaluate(async () => {
    await fetch("/api/v1/auths/signout", { method: "POST" });
    localStorage.removeItem("token");
  });
}
