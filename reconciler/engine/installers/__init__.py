"""The kinds of claim that a program installs. Each has one class that knows what is there, and how to change it."""

from reconciler.engine.installers.base import Installer
from reconciler.engine.installers.dependencies import DependencyInstaller
from reconciler.engine.installers.package import PackageInstaller, PatchInstaller
from reconciler.engine.installers.pi import PiInstaller
from reconciler.engine.model.location import Kind

INSTALLERS: dict[Kind, Installer] = {
    Kind.PI: PiInstaller(),
    Kind.PACKAGE: PackageInstaller(),
    Kind.PATCHES: PatchInstaller(),
    Kind.DEPENDENCIES: DependencyInstaller(),
}
