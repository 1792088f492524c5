// A chat through the AI SDK's OpenAI provider, with its defaults. It prints each turn's answer.
import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, ...turns] = process.argv.slice(2);
const openai = createOpenAI({ baseURL, apiKey: "unused" });
const tools = {
  locate: tool({ inputSchema: z.object({}), execute: async () => "Oslo" }),
  perdure: openai.tools.mcp({ serverLabel: "perdure", serverUrl: "https://unused.invalid" }),
};
const messages = [];

async function answer() {
  const result = streamText({ model: openai("agent"), messages, tools, stopWhen: stepCountIs(3) });
  for await (const part of result.fullStream) if (part.type === "error") throw part.error;
  messages.push(...(await result.responseMessages));
  const asked = (await result.content).filter((part) => part.type === "tool-approval-request");
  if (!asked.length) return result.text;
  const reply = { type: "tool-approval-response", approved: true, providerExecuted: true };
  messages.push({ role: "tool", content: asked.map(({ approvalId }) => ({ ...reply, approvalId })) });
  return answer();
}

for (const content of turns) {
  messages.push({ role: "user", content });
  console.log(await answer());
}
