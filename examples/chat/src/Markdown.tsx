import { memo } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

// react-markdown shows HTML as text, and empties an address that could run a script.
const components: Components = {
  a: ({ href, children }) => <Link href={href}>{children}</Link>,
  // An image would load by itself, and its address could carry the chat to a stranger.
  img: ({ src, alt }) => <Link href={src}>Image: {alt || src}</Link>,
  table: ({ children }) => (
    <div className="table" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
};

export const Markdown = memo(({ text }: { text: string }) => (
  <ReactMarkdown remarkPlugins={[remarkGfm]} components={components}>
    {text}
  </ReactMarkdown>
));

/** A link to the web or to an email address. With any other address, it is only text. */
export function Link({ href = "", children }: { href?: string; children: React.ReactNode }) {
  if (!/^(https?|mailto):/i.test(href)) return children;
  return (
    <a href={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}
