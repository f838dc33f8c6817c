import subprocess

import pytest

from tests.support import tools

# Each loads the script as the help says, and prints what is offered for `reconcile watch --he`.
SCRIPTS = {
    "bash": """eval "$(reconcile completion bash)"
        COMP_WORDS=(reconcile watch --he) COMP_CWORD=2
        $(complete -p reconcile | sed 's/.*-F \\([^ ]*\\).*/\\1/') reconcile
        printf '%s\\n' "${COMPREPLY[@]}"
        """,
    "zsh": """autoload -U compinit && compinit -u -D
        eval "$(reconcile completion zsh)"
        _describe() { print -l -- ${(P)3}; }
        words=(reconcile watch --he) CURRENT=3
        $_comps[reconcile]
        """,
    "fish": "reconcile completion fish | source; complete -C 'reconcile watch --he'",
}


@pytest.mark.parametrize("shell", SCRIPTS)
@pytest.mark.real_tools
def test_a_real_shell_completes_an_option(shell):
    program = [tools.conda_tool(shell) / shell, *["--no-config"] * (shell == "fish")]
    finished = subprocess.run([*program, "-c", SCRIPTS[shell]], capture_output=True, text=True)
    assert [line[:6] for line in finished.stdout.splitlines()] == ["--heal", "--help"], finished.stderr
