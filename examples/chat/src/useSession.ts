import { useChat } from "@ai-sdk/react";
import { type FileUIPart, isToolUIPart } from "ai";
import { useEffect, useRef, useState } from "react";
import { browserTools } from "./browserTools";
import { cancel, chatTransport, type Message, readChat, RequestError } from "./gateway";
import { RECONNECT_MS, useFollow } from "./useFollow";

const ANSWERS_TO_CALLS = ["function_result", "function_approval_response"];
const HANDED_OVER = "Started in another tab, or before a reload. Send a message to go on without it.";

export type Draft = { id: string; text: string; files: FileUIPart[] };
export type Session = ReturnType<typeof useSession>;

/** `useChat`, kept in line with the stored chat, which other tabs and operators can also change. */
export function useSession(id: string) {
  const [problem, setProblem] = useState<string>();
  const [loadProblem, setLoadProblem] = useState<string>();
  const [wait, setWait] = useState<{ reason: string; until: number }>();
  const [progress, setProgress] = useState<Record<string, unknown>>({});
  // The page is out of date while it has heard of more changes than it has loaded.
  const [changes, setChanges] = useState(1);
  const [loaded, setLoaded] = useState(0);
  const noteChange = () => setChanges((count) => count + 1);
  const awaited = useRef<string>(undefined);
  const wasRefused = useRef(false);
  const hasToolOutput = useRef(false);

  const chat = useChat<Message>({
    id,
    throttle: 50,
    transport: chatTransport(() => awaited.current),
    onData({ type, data }) {
      if (type === "data-tool_progress") setProgress((old) => ({ ...old, [data.call_id]: data.data }));
      if (type === "data-handed_over") setProgress((old) => ({ ...old, [data.call_id]: HANDED_OVER }));
      if (type === "data-retry") waitFor(data.delay, `The model failed: ${data.message}`);
      if (type === "data-throttled") waitFor(data.delay, "The model is at its rate limit.");
    },
    async onToolCall({ toolCall: { toolName: tool, toolCallId, input } }) {
      // `addToolOutput` waits for this function to return, so it must not be awaited.
      try {
        chat.addToolOutput({ tool, toolCallId, output: await browserTools[tool](input) });
      } catch (error) {
        chat.addToolOutput({ tool, toolCallId, state: "output-error", errorText: String(error) });
      }
      hasToolOutput.current = true;
    },
    sendAutomaticallyWhen() {
      const shouldSend = hasToolOutput.current;
      hasToolOutput.current = false;
      return shouldSend;
    },
    onError(error) {
      wasRefused.current = error instanceof RequestError;
      // A TypeError is a stream that broke off. The run goes on, so the page looks for it again.
      if (error instanceof TypeError) setLoadProblem("The connection was lost. Reconnecting…");
      else setProblem(error.message);
      if (error instanceof TypeError || (error instanceof RequestError && error.kind === "out_of_date")) noteChange();
    },
  });
  const isBusy = chat.status === "submitted" || chat.status === "streaming";
  const isOutOfDate = changes > loaded;

  useFollow(id, ({ event, input_id, contents = [] }) => {
    const goesOn = input_id || contents.some(({ type }) => ANSWERS_TO_CALLS.includes(type));
    // While the page streams an answer, it gets the same updates that way.
    if (event?.type === "end" || (goesOn && !isBusy)) noteChange();
  });

  useEffect(() => {
    if (isBusy || !isOutOfDate) return;
    const controller = new AbortController();
    load(controller.signal);
    return () => controller.abort();
  }, [isBusy, isOutOfDate, loaded]);

  /** Show the stored chat, then the answer in the making. Keep trying until it is aborted. */
  async function load(signal: AbortSignal) {
    try {
      const stored = await readChat(id, signal);
      const last = stored.at(-1);
      awaited.current = last?.role === "user" && !last.metadata?.error ? last.id : undefined;
      // The history lacks an unfinished answer, which stays on the page until its replay begins.
      const isUnfinished = (message: Message) => message.id === `answer-${awaited.current}`;
      chat.setMessages((shown) => [...stored, ...shown.filter(isUnfinished)]);
      const storedError = last?.metadata?.error?.message;
      if (storedError) setProblem((shown) => (shown?.endsWith(storedError) ? undefined : shown));
      setLoadProblem(undefined);
      setLoaded(changes);
      if (awaited.current) chat.resumeStream();
    } catch (error) {
      if (signal.aborted) return;
      setLoadProblem(`The chat can't be loaded. ${(error as Error).message}`);
      setTimeout(() => load(signal), RECONNECT_MS);
    }
  }

  function waitFor(seconds: number, reason: string) {
    setWait({ reason, until: Date.now() + seconds * 1000 });
  }

  /** `useChat` shows an action before the gateway has it, so a refused one is taken back. */
  async function act(action: () => Promise<void>) {
    const before = chat.messages;
    // A replay may have begun, but the action is about what the user saw.
    await chat.stop();
    chat.setMessages(before);
    setProblem(undefined);
    setWait(undefined);
    wasRefused.current = false;
    await action();
    if (wasRefused.current) chat.setMessages(before);
    return !wasRefused.current;
  }

  function send({ id, text, files }: Draft) {
    const parts = text.trim() ? [...files, { type: "text" as const, text }] : files;
    const hasCalls = chat.messages.at(-1)?.parts.some(isToolUIPart);
    return act(async () => {
      await chat.sendMessage({ id, parts });
      // A message settles the calls that the last answer left open, and only the history shows how.
      if (hasCalls && !wasRefused.current) noteChange();
    });
  }

  function decide(id: string, approved: boolean) {
    return act(async () => {
      await chat.addToolApprovalResponse({ id, approved });
      await chat.sendMessage();
    });
  }

  /** With the end of what the page shows, the gateway refuses if the chat has gone on without it. */
  function regenerate() {
    const last = chat.messages.at(-1);
    const results = last?.parts.filter(isToolUIPart).filter(({ state }) => state.startsWith("output-"));
    const body = { lastMessageId: last?.id, lastResultIds: results?.map((part) => part.toolCallId) };
    return act(() => chat.regenerate({ body }));
  }

  return {
    id,
    messages: chat.messages,
    isBusy,
    isOutOfDate,
    problem: loadProblem ?? problem,
    setProblem,
    wait,
    progress,
    send,
    decide,
    regenerate,
    // `chat.stop` would only drop the connection. A cancel ends the run, and with it the stream.
    stop: () => cancel(id).catch((error) => setProblem(error.message)),
  };
}
