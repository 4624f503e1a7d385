"""The Claude Agent SDK, which starts its CLI for each conversation."""

import asyncio
from pathlib import Path

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions, query
from job import JOB, answer_of, finish, perform_all

options = ClaudeAgentOptions(
    model=JOB["model"],
    mcp_servers=JOB["servers"],
    allowed_tools=[f"mcp__{name}__*" for name in JOB["servers"]],
    # Named, so that the SDK can't fall back on one that is installed on this machine.
    cli_path=Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude",
)
asyncio.run(perform_all(lambda prompt: answer_of(query(prompt=prompt, options=options))))
finish()
