"""A real Pushgateway and a real Prometheus on loopback, set up from examples/fleet."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack

from tests.drift.support import until
from tests.support import tools
from tests.support.machine import write

EXAMPLE = tools.ROOT / "examples" / "fleet"


def promtool(*arguments, stdin=""):
    command = [tools.debian_package("prometheus") / "usr/bin/promtool", *arguments]
    finished = subprocess.run(command, cwd=EXAMPLE, input=stdin, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


class Monitoring(ExitStack):
    """The example's own files, but with seconds for its minutes and days."""

    def __init__(self, folder, silent_after):
        super().__init__()
        self.folder, self.silent_after = folder, silent_after

    def start(self):
        root = tools.debian_package("prometheus-pushgateway")
        assets = f"--web.local-assets={root}/usr/share/prometheus/pushgateway"
        self.pushgateway = self._serve(root / "usr/bin/prometheus-pushgateway", assets, "--persistence.file=")
        config = (EXAMPLE / "prometheus.yml").read_text().replace("pushgateway.example.com:9091", self.pushgateway)
        write(self.folder / "prometheus.yml", config.replace(": 1m", ": 1s"))
        rules = re.sub(r"for: \w+", "for: 0s", (EXAMPLE / "alerts.yml").read_text())
        write(self.folder / "alerts.yml", rules.replace("3 * 86400", str(self.silent_after)))
        program = tools.debian_package("prometheus") / "usr/bin/prometheus"
        self.prometheus = self._serve(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data")
        until(lambda: "Server is ready" in (self.folder / "prometheus.log").read_text(), patience=120)

    def query(self, expression):
        """The labels of each series in the answer."""
        url = f"http://{self.prometheus}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.urlopen(url, timeout=60) as response:
            return [series["metric"] for series in json.load(response)["data"]["result"]]

    def hosts(self, expression):
        return {labels["host"] for labels in self.query(expression)}

    def _serve(self, program, *arguments):
        """Returns its address. The system picks the port, and the program logs it."""
        log = self.folder / f"{program.name}.log"
        with log.open("w") as file:
            command = [program, "--web.listen-address=127.0.0.1:0", *arguments]
            process = subprocess.Popen(command, cwd=self.folder, stderr=file)
        self.callback(process.wait)
        self.callback(process.kill)
        listening = r'"Listening on" address=(127\.0\.0\.1:\d+)'
        return until(lambda: re.search(listening, log.read_text()), log.read_text, 120)[1]
