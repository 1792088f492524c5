"""Starting and following runs. It loads no provider SDK."""
