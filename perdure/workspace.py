"""Files and a shell for an agent, and the sandboxes in which its commands run."""

from perdure.agents.workspace.bubblewrap import Bubblewrap
from perdure.agents.workspace.processes import run_process
from perdure.agents.workspace.sandbox import Sandbox, SandboxSettings, Unsandboxed
from perdure.agents.workspace.workspace import Workspace

__all__ = ["Bubblewrap", "Sandbox", "SandboxSettings", "Unsandboxed", "Workspace", "run_process"]
