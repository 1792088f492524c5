// Folding a run's updates into what a page would show.

export interface Update {
  offset: number;
  message_id: string | null;
  role: string | null;
  contents: Content[];
  merge_mode: "append" | "replace";
  input_id?: string;
  event?: { type: string };
}

interface Content {
  type: string;
  id?: string;
  text?: string;
  merge_mode?: "append" | "replace";
  function_call?: { name: string; arguments: unknown };
}

export class View {
  private messages = new Map<string | null, { role: string | null; contents: Content[] }>();

  add(update: Update): void {
    if (update.event?.type === "start") this.messages.clear();
    if (update.event || update.input_id) return;
    const message = this.messages.get(update.message_id) ?? { role: update.role, contents: [] };
    this.messages.set(update.message_id, message);
    // This is how a retry withdraws what its first attempt said.
    if (update.merge_mode === "replace") message.contents = [];
    for (const content of update.contents) append(message.contents, content);
  }

  toJSON() {
    const messages = [...this.messages.values()];
    const all = messages.flatMap((message) => message.contents);
    const said = messages.flatMap(({ role, contents }) => (role === "assistant" ? contents : []));
    const decided = new Set(ofType(all, "function_approval_response").map(({ id }) => id));
    return {
      text: ofType(said, "text").reduce((all, { text }) => all + text, ""),
      approvals: ofType(all, "function_approval_request")
        .filter(({ id }) => !decided.has(id))
        .map(({ id, function_call: call }) => ({
          call_id: id,
          name: call?.name,
          arguments: call?.arguments,
        })),
    };
  }
}

function ofType(contents: Content[], type: string): Content[] {
  return contents.filter((content) => content.type === type);
}

function append(contents: Content[], content: Content): void {
  const last = contents.at(-1);
  const isAnother = last?.id && content.id && last.id !== content.id;
  if (content.type === "text" && last?.type === "text" && !isAnother) {
    last.text = (content.merge_mode === "replace" ? "" : last.text) + (content.text ?? "");
  } else {
    contents.push({ text: "", ...content });
  }
}
