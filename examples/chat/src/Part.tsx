import { type ChatAddToolApproveResponseFunction, getToolName, isToolUIPart, type UIMessage } from "ai";

type Props = { part: UIMessage["parts"][number]; decide?: ChatAddToolApproveResponseFunction };

export function Part({ part, decide }: Props) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "file") return <pre>File: {part.filename ?? part.mediaType}</pre>;
  if (!isToolUIPart(part)) return null;
  return (
    <div className="tool">
      <strong>{getToolName(part)}</strong>
      <pre>{JSON.stringify(part.input, null, 2)}</pre>
      {part.state === "approval-requested" && decide && (
        <>
          <button onClick={() => decide({ id: part.approval.id, approved: true })}>Approve</button>
          <button onClick={() => decide({ id: part.approval.id, approved: false })}>Deny</button>
        </>
      )}
      {part.state === "output-available" && <output>{JSON.stringify(part.output)}</output>}
      {part.state === "output-error" && <output>{part.errorText}</output>}
      {part.state === "output-denied" && <output>Denied</output>}
    </div>
  );
}
