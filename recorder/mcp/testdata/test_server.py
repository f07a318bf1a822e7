"""Drives `stepwind mcp` with the official client. The Go test beside this runs it, with STEPWIND and STEPWIND_HOME set."""

import asyncio
import base64
import contextlib
import json
import os
import re
import subprocess
import unittest
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

STEPWIND = os.environ["STEPWIND"]
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


async def cli(*args):
    done = await asyncio.to_thread(subprocess.run, [STEPWIND, "--json", *args], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


@contextlib.asynccontextmanager
async def over_stdio(*args, mode="auto"):
    server = StdioServerParameters(command=STEPWIND, args=["mcp", "--backend", "gvisor", *args], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        yield client


@contextlib.asynccontextmanager
async def over_http(*args, mode="auto"):
    command = ["mcp", "--backend", "gvisor", "--json", "--http", "0", *args]
    server = await asyncio.create_subprocess_exec(STEPWIND, *command, stdout=subprocess.PIPE)
    try:
        where = json.loads(await server.stdout.readuntil(b"}"))
        async with httpx2.AsyncClient(timeout=120, trust_env=False) as http:
            assert (await http.post(where["url"], json={})).status_code == 401
            http.headers["Authorization"] = "Bearer " + os.environ["STEPWIND_TOKEN"]
            assert (await http.post(where["url"], json={})).status_code == 401
            http.headers["Authorization"] = "Bearer " + Path(where["token_file"]).read_text().strip()
            async with Client(streamable_http_client(where["url"], http_client=http), mode=mode) as client:
                yield client
    finally:
        server.terminate()
        await server.wait()


class Server(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.session = self.id().rsplit(".", 1)[1]

    async def call(self, tool, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        self.assertEqual(bool(result.is_error), fails, result.content)
        return result.content[0].text

    async def test_tools_over_stdio(self):
        await self.tools(over_stdio)

    async def test_tools_over_http(self):
        await self.tools(over_http)

    async def test_shared_paths_cannot_be_widened(self):
        async with over_stdio("--session", self.session, "--shared", "mem=notes", "--shared", "/skills=skills:ro") as self.client:
            await self.call("write_file", path="mem/fact", content="learned")
            self.assertIn("learned", await self.call("shell", command="cat mem/fact"))
            self.assertIn("read-only", await self.call("write_file", True, path="/skills/mine", content=""))
            await cli("branch", self.session, "wider", "--shared", "/skills=skills")
            await cli("branch", self.session, "narrower", "--shared", "mem=notes:ro")
            self.assertIn("is not a step", await self.call("restore", True, to="wider"))
            await self.call("restore", to="narrower")
        self.assertEqual((await cli("shared", "cat", "notes", "fact"))["content"], "learned")

    async def tools(self, transport):
        async with transport("--session", self.session) as self.client:
            self.assertEqual(await self.call("history"), "There are no steps yet.")
            self.assertNotIn(self.session, [session["name"] for session in await cli("list")])

            await self.call("write_file", path="a.txt", content="one\r\ntwo\n")
            await self.call("edit_file", path="a.txt", old_text="two", new_text="2")
            self.assertIn(
                "does not contain", await self.call("edit_file", True, path="a.txt", old_text="x", new_text="")
            )
            self.assertEqual(await self.call("read_file", path="a.txt"), "one\r\n2\n[step 4: done]")
            self.assertIn("a.txt\t7 bytes", await self.call("list_files"))
            noisy = r"printf '\033[31mred\033]0;title\007\033[0m\a\n1%%\r100%%\n'; echo oops >&2; (exit 3)"
            self.assertEqual(await self.call("shell", command=noisy), "red\n100%\n[stderr]\noops\n[step 6: exit 3]")

            await self.call("python", code="x = 41")
            await self.call("checkpoint", name="good")
            await self.call("python", code="import os; os.remove('a.txt'); x = 0")
            self.assertIn("a.txt", await self.call("diff", **{"from": "good"}))
            self.assertIn(f"kept as the branch {self.session}.1", await self.call("restore", to="good"))
            self.assertEqual(await self.call("python", code="x + 1"), "42\n[step 8: exit 0]")
            self.assertIn("(checkpoint good)", await self.call("history"))

            await self.call("branch", name=self.session + "-fork", **{"from": 1})
            self.assertIn("two", await self.call("shell", command="cat a.txt"))
            await self.call("restore", to=self.session)
            self.assertIn("41", await self.call("python", code="x"))

        kinds = [step["kind"] for step in (await cli("log", self.session))["steps"]]
        self.assertEqual(kinds, ["write", "edit", "edit", "read", "read", "exec", "exec", "exec", "exec"])

    async def test_long_output_and_images(self):
        async with over_stdio(mode="legacy") as self.client:
            text = await self.call("shell", command="seq 20000")
            self.assertLess(len(text), 25_000)
            self.assertTrue(text.endswith("\n20000\n[step 1: exit 0]"))
            cut = re.search(r'\[\d+ of \d+ bytes left out; read_output with step "(\w+)", .* offset (\d+)', text)
            whole, offset = text[: cut.start()], cut[2]
            while offset:
                part = await self.call("read_output", step=cut[1], offset=int(offset))
                body, footer = part.rsplit("\n", 1)
                whole, offset = whole + body, "".join(re.findall(r"offset (\d+)", footer))
            self.assertEqual(whole, "".join(f"{n}\n" for n in range(1, 20001)))

            self.assertIn("timed out", await self.call("shell", command="sleep 60", timeout=0.1))
            await self.call("shell", command=f"echo {PNG} | base64 -d > dot.png")
            image = (await self.client.call_tool("read_file", {"path": "dot.png"})).content[1]
            self.assertEqual((image.mime_type, image.data), ("image/png", PNG))

    async def test_tables_and_figures(self):
        async with over_stdio("--no-toolchain") as self.client:
            if "Error" in await self.call("python", code="import pandas, matplotlib.pyplot"):
                self.skipTest("the host's Python lacks pandas or matplotlib")
            code = "frame = pandas.DataFrame({'price': [3, 5]}); frame.plot(); frame"
            text, image = (await self.client.call_tool("python", {"code": code})).content
            self.assertRegex(text.text, r"price\n0 +3\n1 +5")
            self.assertTrue(base64.b64decode(image.data).startswith(b"\x89PNG"))

    async def test_it_reaches_only_its_own_session(self):
        await cli("new", "private", "--backend", "gvisor")
        secret = await cli("exec", "private", "--", "echo secret")
        await cli("new", self.session, "--backend", "gvisor")
        async with over_stdio("--session", self.session, "--tools", "restore,read_output,history") as self.client:
            offered = {tool.name for tool in (await self.client.list_tools()).tools}
            self.assertEqual(offered, {"restore", "read_output", "history"})
            for ref in ["private", "private@1", secret["id"], "privat"]:
                self.assertIn("of this sandbox", await self.call("restore", True, to=ref))
                self.assertIn("of this sandbox", await self.call("read_output", True, step=ref))
            self.assertNotIn("private", await self.call("history"))

    async def test_breakpoints_over_stdio(self):
        await self.breakpoints(over_stdio)

    async def test_breakpoints_over_http(self):
        await self.breakpoints(over_http)

    async def test_breakpoints_over_http_with_a_handshake(self):
        await self.breakpoints(lambda *args: over_http(*args, mode="legacy"))

    async def breakpoints(self, transport):
        async def hold(tool, **arguments):
            held = asyncio.Event()

            async def on_progress(_progress, _total, message):
                if message == "held at a breakpoint":
                    held.set()

            call = asyncio.create_task(self.client.call_tool(tool, arguments, progress_callback=on_progress))
            await asyncio.wait_for(held.wait(), 120)
            return call

        async with transport("--session", self.session, "--paused") as self.client:
            call = await hold("shell", command="echo asked")
            await cli("step", self.session, "--edit", "echo edited")
            self.assertEqual((await call).content[0].text, "edited\n[step 1: exit 0]")

            call = await hold("restore", to=0)
            await cli("step", self.session, "--reject", "stay here")
            self.assertTrue((await call).is_error)
            self.assertIn("stay here", (await call).content[0].text)

            # Moving to a branch does not shake the pause off.
            call = await hold("branch")
            await cli("step", self.session)
            await call
            abandoned = await hold("shell", command="echo abandoned")
            abandoned.cancel()
            call = await hold("shell", command="echo in the branch")
            await cli("continue", self.session)
            self.assertEqual((await call).content[0].text, "in the branch\n[step 3: exit 0]")

        step = await cli("show", self.session + "@1")
        self.assertEqual((step["command"], step["breakpoint"]["original"]), ("echo edited", "echo asked"))


if __name__ == "__main__":
    unittest.main()
