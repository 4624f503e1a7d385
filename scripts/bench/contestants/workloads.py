"""What only toolcrib is put through. The job names one of these functions."""

import gc
import json
import os
import time
from pathlib import Path

import anyio
from job import JOB, REPORT, answer_of, finish, perform, perform_all
from with_toolcrib import asker, options, warm

import toolcrib


def resident_mib():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


async def serve(runtime):
    await warm(runtime)
    await perform_all(asker(runtime))


async def in_process(runtime):
    @toolcrib.tool("big", "Answer with so many characters.", {"size": int})
    async def big(arguments):
        return {"content": [{"type": "text", "text": "x" * arguments["size"]}]}

    [name] = JOB["servers"]
    await runtime.remove_server(name)
    await runtime.add_server(name, toolcrib.create_sdk_mcp_server(name, tools=[big]))
    await serve(runtime)


async def while_filling(runtime):
    await runtime.search("wait for the index")
    while not (await runtime.status()).search.embedded:
        await anyio.sleep(0.05)
    await perform_all(asker(runtime))
    search = (await runtime.status()).search
    if search.embedded == search.tools:
        raise RuntimeError("The embeddings were complete before the task was.")


async def add_servers(runtime):
    await serve(runtime)
    REPORT["seconds"] = []
    for number, (config, catalog) in enumerate(JOB["added"]):
        name = f"added{number}"
        tool = json.loads(Path(catalog).read_text().split("\n")[0])["name"]
        began = time.monotonic()
        await runtime.add_server(name, config)
        found = await runtime.search(f"server:{name} {tool}")
        REPORT["seconds"].append(time.monotonic() - began)
        if not any(hit.tool.name == tool for hit in found.load):
            raise RuntimeError(f"{tool} can't be found after its server was added.")
        await runtime.remove_server(name)


async def beside_a_connection(runtime):
    async def connect():
        began = time.monotonic()
        status = await runtime.add_server("large", JOB["added"])
        if status.status != "connected":
            raise RuntimeError(f"The large server didn't connect: {status}")
        REPORT["connecting"] = began, time.monotonic()

    def ask(prompt):  # the sessions keep to their own tools, but share the runtime
        return answer_of(runtime.query(prompt, disallowed_tools=["mcp__large__*"]))

    await warm(runtime)
    await perform(ask, 1)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(connect)
        while "connecting" not in REPORT:
            await perform(ask, 5)
    await perform(ask, 1)


async def concurrent(runtime):
    """Each session waits, with its tools loaded and a call pending, until all have got there."""
    count, held, everyone, sizes = len(JOB["tasks"]), [], anyio.Event(), []

    async def hold():
        held.append(None)
        if len(held) == count:
            if (await runtime.status()).sessions != count:
                raise RuntimeError("The sessions aren't all open at once.")
            everyone.set()
        await everyone.wait()

    async def holding(prompt):
        async for message in runtime.query(prompt):
            match message:
                case toolcrib.AssistantMessage([toolcrib.ToolUseBlock(name=name)]):
                    if name != "ToolSearch":
                        await hold()
            sizes.append(resident_mib())
            yield message

    await warm(runtime)
    await perform(asker(runtime), 3)
    before, began = resident_mib(), time.monotonic()
    async with anyio.create_task_group() as tasks:
        for rounds in JOB["tasks"]:
            tasks.start_soon(perform, lambda prompt: answer_of(holding(prompt)), rounds)
    if not everyone.is_set():
        raise RuntimeError("The sessions were never held.")
    REPORT.update(mib_each=(max(sizes) - before) / count, seconds=time.monotonic() - began)


async def churn(runtime):
    async def work(remaining):
        for rounds in remaining:
            await perform(asker(runtime), rounds)

    await warm(runtime)
    REPORT["mib"] = []
    fifth = len(JOB["tasks"]) // 5
    for batch in (iter(JOB["tasks"][:fifth]), iter(JOB["tasks"][fifth:])):
        async with anyio.create_task_group() as tasks:
            for _ in range(20):
                tasks.start_soon(work, batch)
        gc.collect()
        REPORT["mib"].append(resident_mib())


async def resume_and_compact(runtime):
    await warm(runtime)
    [rounds] = JOB["tasks"]
    async with runtime.session() as session:
        await perform(lambda prompt: answer_of(session.query(prompt)), rounds)
    REPORT.update(id=session.id, resume=[], fork=[], compact=[])
    for _ in range(JOB["repeat"]):
        began = time.monotonic()
        async with runtime.session(resume=session.id):
            REPORT["resume"].append(time.monotonic() - began)
        began = time.monotonic()
        async with runtime.session(resume=session.id, fork_session=True) as fork:
            forked = time.monotonic()
            if not await fork.compact():
                raise RuntimeError("Nothing was compacted.")
            REPORT["fork"].append(forked - began)
            REPORT["compact"].append(time.monotonic() - forked)


async def main():
    async with toolcrib.Runtime(options()) as runtime:
        await globals()[JOB["workload"]](runtime)


anyio.run(main, backend=JOB.get("loop", "asyncio"))
finish()
