from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from reconciler import git
from reconciler.cli import editing, options
from reconciler.cli.plans import Flags
from reconciler.editing.adding.claude import add_claude
from reconciler.editing.adding.run import NOUNS, Step, add, add_provider, add_source
from reconciler.report.text import Styled
from reconciler.report.things import Entry


@click.command("add")
@click.argument("sources", nargs=-1, metavar="SOURCE...")
@click.option(
    "--from", "tool", type=click.Choice(["claude"]), help="Bring your Claude Code setup, or what changed in it."
)
@click.option("--skill", "skills", multiple=True, metavar="NAME", help="Take only this skill; repeatable.")
@click.option("--package", "as_package", is_flag=True, help="Take a URL or a path as a pi package.")
@click.option("--as", "noun", type=click.Choice(NOUNS), help="Take it as this kind of resource.")
@click.option("--provider", metavar="NAME", help="Take SOURCE as a model server's address, and discover its models.")
@click.option("--key", metavar="REFERENCE", help="Where that server's key is: '$VARIABLE' or '!command'.")
@click.option("--force", is_flag=True, help="Take over what is in its way on this machine.")
@editing.to_option
@editing.no_apply_option
@options.offline_option
@editing.shared_options
def command(
    sources: tuple[str, ...],
    skills: tuple[str, ...],
    as_package: bool,
    noun: str | None,
    tool: str | None,
    provider: str | None,
    key: str | None,
    **shared: Any,
) -> int:
    """Declare each SOURCE in the profile, pin it in pi.lock if there is one, and apply it.

    A source is a package (npm:NAME, git:HOST/OWNER/REPO), a path that starts with ., / or ~, or a repository of
    skills: OWNER/REPO[/PATH] on GitHub, a git URL[#REF], or a forge's /tree/REF/PATH URL. A Claude Code plugin is
    translated.
    """
    if provider is None and key is not None:
        raise click.UsageError("`--key` goes only with --provider")
    if provider is not None and (len(sources) != 1 or skills or as_package or noun or tool):
        raise click.UsageError("--provider takes a name and one address, and no --skill, --package, --as or --from")
    if not (sources or tool):
        raise click.UsageError("name a SOURCE, or give --from claude")
    if not sources and (skills or as_package or noun):
        raise click.UsageError("--skill, --package and --as go with a SOURCE")
    each_source = partial(add_source, noun=noun, skills=skills, as_package=as_package)
    if provider is not None:
        each_source = partial(add_provider, name=provider, key=key)
    steps: list[Step] = [partial(each_source, text=text) for text in dict.fromkeys(sources)]
    if tool:
        steps.append(add_claude)
    unchanged = "The profile and this machine have this already."
    return editing.run(Flags(**shared), partial(add, steps=steps), _brings, unchanged)


def _brings(profile: Entry) -> Iterator[Styled]:
    for each in profile.get("brings", ()):
        version = f" ({git.short(each['version'])})" if "version" in each else ""
        loads = {section: names for section, names in each["contents"].items() if section != "installScripts"}
        if loads or version:
            yield f"{each['source']}{version} brings", "bold"
            for section, names in loads.items():
                yield f"  {section}: {', '.join(names)}".replace("\n", "\\n"), None
            if not loads:
                yield "  nothing that pi loads", "yellow"
            yield "", None
