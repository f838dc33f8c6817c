"""The shape of a profile. `specs/profile.schema.json` is generated from this."""

from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, create_model

from reconciler.pi.facts import ThinkingLevel
from reconciler.profile.layers import Shapes

Text = Annotated[str, Field(min_length=1)]
ModeName = Literal["enforce", "default", "exact", "absent", "omit", "ignore"]
SystemName = Literal["linux", "darwin", "macos", "windows"]

# A tag picks one side of a union, so that an error describes only the form that the user meant.
TAGS = ("<short>", "<long>")
Short = TypeVar("Short")
Long = TypeVar("Long")
_Forms = Annotated[Short, Tag(TAGS[0])] | Annotated[Long, Tag(TAGS[1])]
OrMap = Annotated[_Forms[Short, Long], Discriminator(lambda value: TAGS[isinstance(value, dict)])]
OrList = Annotated[_Forms[Short, Long], Discriminator(lambda value: TAGS[isinstance(value, list)])]


def _without_default(schema: dict[str, Any]) -> None:
    del schema["default"]


def optional(description: str = "", *, alias: str | None = None) -> Any:
    """A key that may be left out. Null is not the same as leaving it out."""
    return Field(None, alias=alias, description=description or None, json_schema_extra=_without_default)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class PassedThrough(Strict):
    """Further fields are pi's own, and are checked against the target release."""

    model_config = ConfigDict(extra="allow")


class SecretReference(Strict):
    fromEnv: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] = optional("A variable, read at apply time.")
    fromFile: Text = optional("A file that holds the secret.")
    hint: str = optional("Shown when the secret is missing.")
    later: bool = optional("The file is mounted only where pi runs, so an apply does not look for it.")
    optional: bool = optional("Without the secret, skip what needs it, and do not fail.")


class Pin(Strict):
    version: Text = optional("An exact version; with `install: external`, an npm range.")
    install: Literal["global", "private", "external"] = optional("Who installs pi, and where.")
    launcher: Text = optional("The command that runs a private pi.")


class ModelRow(PassedThrough):
    id: Text


class Discover(Strict):
    include: OrList[Text, list[Text]] = optional("Globs of the ids to take. Without it, all are taken.")
    exclude: OrList[Text, list[Text]] = optional("Globs of the ids to leave out.")


class Provider(PassedThrough):
    api: Text = optional("One of pi's api kinds, or the alias `anthropic` or `openai-chat`.")
    baseUrl: Text = optional()
    apiKey: OrMap[Text, SecretReference] = optional()
    headers: dict[str, OrMap[str, SecretReference]] = optional()
    discover: OrMap[bool, Discover] = optional("Take the models, with their context and cost, from the server.")
    models: list[OrMap[Text, ModelRow]] = optional("Merged by id with the user's own.")


class Models(Strict):
    default: Annotated[str, Field(pattern=r"^[^/]+/.+$")] = optional("provider/model")
    thinking: ThinkingLevel = optional()
    enabled: list[Text] = optional("pi's enabledModels.")


class Resource(Strict):
    path: Text = optional("A path or glob; with `git`, inside that repository.")
    git: Text = optional("The URL of a repository.")
    ref: Text = optional("A branch, tag or commit.")
    link: bool = optional("Make a symlink in place of a copy.")
    into: Text = optional("Another folder that pi reads.")
    tree: bool = optional("Copy the folder as it is laid out, with group folders and shared files.")
    exclude: list[Text] = optional("Paths or globs inside this item to leave out.")


class Template(Resource):
    name: Text = optional("The command's name; by default the file's stem.")
    content: str = optional("The template itself, in place of a path.")


class Fragment(Strict):
    content: str


class Package(Strict):
    source: Text
    autoload: bool = optional()
    extensions: list[str] = optional()
    skills: list[str] = optional()
    prompts: list[str] = optional()
    themes: list[str] = optional()


class File(Strict):
    source: Text = optional("A file or folder to copy.")
    content: str = optional("The file's text.")
    merge: dict[str, Any] = optional("Values to merge into a JSON file.")
    link: bool = optional("Make a symlink to `source` in place of a copy.")
    exclude: list[Text] = optional("Paths or globs inside `source` to leave out.")


class Dependencies(Strict):
    path: Text = optional("A folder with a package.json, or a glob. A relative one is inside the agent directory.")
    package: Text = optional("A local package, relative to this file.")
    scripts: bool = optional("Run the packages' install scripts.")


class Patch(Strict):
    package: Text
    version: Text
    file: Text


Resources = list[OrMap[Text, Resource]]
Fragments = OrList[Text, list[OrMap[Text, Fragment]]]
Texts = OrList[Text, list[Text]]


class Instructions(Strict):
    agents: Fragments = optional("Joined into AGENTS.md.")
    system: Fragments = optional("Joined into SYSTEM.md.")
    appendSystem: Fragments = optional("Joined into APPEND_SYSTEM.md.")
    block: bool = optional("Own one marked block, and leave the rest of each file.")


class Allowed(Strict):
    providers: list[Text] = optional("Logins count too.")
    packages: list[Text] = optional()
    mcp: list[Text] = optional()
    skills: list[Text] = optional()
    templates: list[Text] = optional()
    extensions: list[Text] = optional()
    themes: list[Text] = optional()
    subagents: list[Text] = optional()


class Policy(Strict):
    final: list[Text] = optional("Addresses that no stronger layer changes, nor their modes.")
    only: Allowed = optional("Globs on the names that are allowed. A kind that is not listed is free.")


class Sections(Strict):
    pi: Pin = optional("The pinned release. Without it the installation is left alone.")
    providers: dict[str, Provider] = optional()
    models: Models = optional()
    settings: dict[str, Any] = optional("Merged into settings.json.")
    keybindings: dict[str, Texts] = optional()
    trust: dict[str, bool | None] = optional("Folders whose project resources pi may load.")
    skills: Resources = optional()
    templates: list[OrMap[Text, Template]] = optional()
    extensions: Resources = optional()
    themes: Resources = optional()
    subagents: Resources = optional("Installed when pi-subagents is among the packages.")
    instructions: Instructions = optional()
    packages: list[OrMap[Text, Package]] = optional()
    mcp: dict[str, dict[str, Any]] = optional()
    hooks: dict[str, Any] = optional("Commands that pi runs at events, written as for Claude Code.")
    runHooks: bool = optional("Install the extension that runs `hooks`. Without it they are skipped.")
    files: dict[str, File] = optional("Anything else. Relative targets are inside the agent directory.")
    dependencies: list[OrMap[Text, Dependencies]] = optional("Folders whose package.json npm installs.")
    patches: list[Patch] = optional()
    ownership: dict[str, ModeName] = optional("A mode for each address.")
    allow: list[Text] = optional("Addresses whose warnings and skips do not fail --strict.")
    policy: Policy = optional("What stronger layers may not do.")


class Condition(Strict):
    host: Texts = optional("Globs on the host name.")
    os: OrList[SystemName, list[SystemName]] = optional()
    user: Texts = optional("Globs on the login name.")
    percent: Annotated[float, Field(ge=0, le=100)] = optional("A fixed share of the hosts; a larger one includes it.")


class RemoteBase(Strict):
    git: Text = Field(description="The URL of a repository.")
    ref: Annotated[str, Field(pattern=r"^[^-+:][^:]*$")] = optional("A branch, tag or commit.")
    path: Text = optional("The profile inside it; by default pi.yaml.")


Extended = OrList[Text, list[OrMap[Text, RemoteBase]]]


_SETUPS = "Further agent directories by name, each with the profile and its own layer."


class Overlay(Sections):
    when: Condition
    setups: dict[str, Any] = optional(_SETUPS)
    extends: Extended = optional("Profiles that are stronger than this file, and weaker than this overlay.")
    imports: Texts = optional("pi's own JSON files, each a layer just below this overlay.", alias="import")


class ProfileFile(Sections):
    """What a machine's pi coding agent should be."""

    apiVersion: Literal[1]
    scope: Literal["user", "project"] = optional("With `project`, this describes the .pi folder beside it.")
    extends: Extended = optional("Weaker profiles: paths relative to this file, or files in git.")
    imports: Texts = optional("pi's own JSON files, each a layer just below this file.", alias="import")
    prune: bool = optional("Delete what this file drops, even where it was on the machine first.")
    overlays: list[Overlay] = optional("Sections for some hosts, users or systems only.")
    setups: dict[str, Any] = optional(_SETUPS)


@cache
def profile_model(shapes: Shapes, has_setups: bool = True) -> type[ProfileFile]:
    """`ProfileFile` with the sections that bring their own shape. That of a setup is built only where it is needed."""
    if not (shapes or has_setups):
        return ProfileFile
    fields: dict[str, Any] = {name: (kind, optional(description)) for name, kind, description in shapes}
    if has_setups:
        extends = optional("Profiles that are stronger than all that the setups share, and weaker than this.")
        imports = optional("pi's own JSON files, each a layer just below this setup.", alias="import")
        own: dict[str, Any] = {"extends": (Extended, extends), "imports": (Texts, imports)}
        setup: Any = create_model("Setup", __base__=Sections, **fields, **own)
        fields["setups"] = (dict[str, setup], optional(_SETUPS))
    overlay: Any = create_model("Overlay", __base__=Overlay, **fields)
    fields["overlays"] = (list[overlay], ProfileFile.model_fields["overlays"])
    return create_model("ProfileFile", __base__=ProfileFile, __doc__=ProfileFile.__doc__, **fields)
