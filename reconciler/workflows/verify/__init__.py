"""Proving a profile: apply it in a throwaway home, then ask a real pi what it sees."""

from dataclasses import replace

from reconciler.disk import Disk
from reconciler.engine.machine.live import EmptyMachine
from reconciler.engine.model.location import Target
from reconciler.planning.plan import load
from reconciler.planning.planned import Request
from reconciler.planning.selection import checked_out, last_selection, select
from reconciler.planning.validate import validate
from reconciler.sections.context import Network
from reconciler.system.errors import Notice, ReconcileError
from reconciler.system.progress import Progress, silently
from reconciler.workflows.verify.inside import Verdict, try_in
from reconciler.workflows.verify.moving import copy_into, fill_secrets, with_real_sources
from reconciler.workflows.verify.throwaway import choose_release, fetch_release, lend_npm_settings, throwaway_home

# These warnings are left out. Either they guess at what pi will do, and pi's own answer is better, or they are about
# things that only a real machine has.
_NOT_FOR_A_TRIAL = ("unknown-model", "no-key", "outranked", "unknown-address")


def verify(
    request: Request, wanted_pi: str | None = None, progress: Progress = silently, sources: Disk | None = None
) -> Verdict:
    agent_dir, offline = request.target.agent_dir, request.network is Network.OFFLINE
    selection = request.selection or select(request.choice, last_selection(request.target))
    selection = checked_out(selection, request.network)
    # The repository is left out of the choice, so that it is not fetched again.
    request = replace(request, selection=selection, choice=request.choice._replace(repo=None))
    if errors := validate(request, sources).errors:
        raise ReconcileError(*errors)
    loaded = load(request, selection, EmptyMachine(request.target, sources))
    version = choose_release(loaded.profile, wanted_pi, agent_dir, offline=offline)
    launcher = fetch_release(version, offline=offline, progress=progress)
    with throwaway_home(launcher, agent_dir) as (home, environment):
        profile, variables, stand_ins = fill_secrets(with_real_sources(loaded.profile), home)
        loaded = loaded._replace(profile=profile)
        real_root = request.target.root
        if request.target.project:  # `force` is safe here, since any files of the user's in the way are only copies.
            request = replace(request, target=copy_into(home, request, sources), force=True)
        else:
            request = replace(request, target=Target.agent(home.agent_dir), stops_at_setups=False)
        variables |= lend_npm_settings(real_root, request.target.root, home.home)
        request = replace(request, loaded=loaded, applying=True)
        with progress(f"Applying the profile in a throwaway home, and asking pi {version}"):
            trial = try_in(home, request, environment | variables)

    def shortened(notices: list[Notice]) -> list[Notice]:
        return [notice._replace(message=home.shortened(notice.message)) for notice in dict.fromkeys(notices)]

    checks = [check._replace(detail=home.shortened(check.detail)) for check in trial.checks]
    warnings = [notice for notice in trial.warnings if notice.code not in _NOT_FOR_A_TRIAL]
    return Verdict(version, checks, stand_ins + trial.dummies, *map(shortened, (trial.skipped, warnings, trial.errors)))
