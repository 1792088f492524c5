// OpenAI's own client for Node. Each line of stdin is a call to make, and calls run side by side.
// It prints each event of a stream as it comes, and then the call's result or error.
import { createInterface } from "node:readline";
import OpenAI from "openai";

const client = new OpenAI({ baseURL: process.argv[2], apiKey: "unused", maxRetries: 8 });

async function call({ id, method, args }) {
  const print = (value) => console.log(JSON.stringify({ id, ...value }));
  const path = method.split(".");
  const name = path.pop();
  try {
    let result = await path.reduce((owner, key) => owner[key], client)[name](...args);
    if (name === "stream" || args.some((argument) => argument?.stream)) {
      for await (const event of result) print({ event });
      // The helpers named `stream` put the events together, and throw if they don't fit.
      result = await (result.finalResponse?.() ?? result.finalChatCompletion?.());
    }
    print({ result: result?.data ?? result ?? null });
  } catch (error) {
    const { status, code, message } = error;
    print({ error: { type: error.constructor.name, status, code, message } });
  }
}

for await (const line of createInterface({ input: process.stdin })) void call(JSON.parse(line));
