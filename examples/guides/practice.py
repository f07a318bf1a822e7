"""Opens a shell for the guides, with a copy of a small project, a scripted model and an empty store.

Leaving the shell deletes all three.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from scripted_model import Handler

if shutil.which("stepwind") is None:
    sys.exit("stepwind is not on your PATH: see docs/install.md")

model = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=model.serve_forever, daemon=True).start()

with tempfile.TemporaryDirectory(prefix="practice-") as folder:
    shutil.copytree(Path(__file__).parent, folder, dirs_exist_ok=True)
    # The reader's own keys and server must play no part.
    theirs = ("ANTHROPIC_", "OPENAI_", "CODEX_", "CLAUDE_", "STEPWIND_SERVER")
    env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)} | {
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{model.server_port}",
        "ANTHROPIC_API_KEY": "made-up",
        "STEPWIND_HOME": f"{folder}/store",
        "PS1": "practice$ ",
    }
    try:
        subprocess.run(["bash", "--norc"], cwd=f"{folder}/shop", env=env, check=False)
    finally:
        subprocess.run(["stepwind", "daemon", "stop"], env=env, capture_output=True, check=False)
