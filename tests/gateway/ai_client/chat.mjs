// Reads jobs from stdin, runs each through the real Chat class, and prints what a page would hold.
import { json } from "node:stream/consumers";

const isWaiting = (part) => part.state === "approval-requested";

async function run({ version, api, decisions, resume, id = "chat", clientTools, outputs, answers }) {
  const { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls } =
    await import(`ai${version}`);
  const seen = { types: [], data: [], browserCalls: [], asked: [] };

  class Transport extends DefaultChatTransport {
    processResponseStream(body) {
      const transform = (chunk, next) => (seen.types.push(chunk.type), next.enqueue(chunk));
      return super.processResponseStream(body).pipeThrough(new TransformStream({ transform }));
    }
  }
  const state = {
    status: "ready",
    messages: [],
    pushMessage: (message) => state.messages.push(message),
    popMessage: () => state.messages.pop(),
    replaceMessage: (index, message) => (state.messages[index] = message),
    snapshot: (value) => structuredClone(value),
  };
  const chat = new (class extends AbstractChat {})({
    id,
    state,
    transport: new Transport({ api, body: { clientTools } }),
    onData: (part) => seen.data.push(part),
    onToolCall: (call) => {
      seen.browserCalls.push(call);
      const { toolName: tool, toolCallId } = call.toolCall;
      const failure = { state: "output-error", errorText: "No signal" };
      const result = outputs?.[tool] ? { output: outputs[tool] } : failure;
      if (outputs) void chat.addToolOutput({ tool, toolCallId, ...result });
    },
    sendAutomaticallyWhen: outputs && lastAssistantMessageIsCompleteWithToolCalls,
    onFinish: ({ finishReason }) => (seen.finishReason = finishReason),
  });

  await (resume ? chat.resumeStream() : chat.sendMessage({ text: "Hi" }));
  for (const [toolCallId, output] of Object.entries(answers ?? {})) {
    await chat.addToolOutput({ tool: "ask_user", toolCallId, output });
    await chat.sendMessage();
  }
  while (decisions && !chat.error && chat.lastMessage.parts.some(isWaiting)) {
    const waiting = chat.lastMessage.parts.filter(isWaiting);
    seen.asked.push(waiting.map((part) => part.toolCallId));
    for (const { approval, toolCallId } of waiting) {
      await chat.addToolApprovalResponse({ id: approval.id, approved: decisions[toolCallId] });
    }
    await chat.sendMessage();
  }
  const said = chat.messages.filter((message) => message.role === "assistant");
  return { ...seen, answers: said, error: chat.error?.message ?? null };
}

const results = [];
for (const job of await json(process.stdin)) results.push(await run(job));
console.log(JSON.stringify(results));
