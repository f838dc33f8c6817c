// pi's own verdict on generated cases. The argument is the folder of pi's package.
// Each line of input is `[subject, case]`, and each line of output is the verdict on it.
import { existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const root = process.argv[2];
const load = (path) => import(pathToFileURL(`${root}/dist/${path}`).href);
const pi = await load("bundle/index.js"); // the bundle is what the `pi` command runs

function managerIn(home, projectTrusted) {
  process.env.HOME = home;
  const [cwd, agentDir] = [`${home}/project`, `${home}/.pi/agent`];
  const options = { cwd, agentDir, settingsManager: pi.SettingsManager.create(cwd, agentDir, { projectTrusted }) };
  return [new pi.DefaultPackageManager(options), options];
}

const subjects = {
  frontmatter({ file }) {
    const { skills } = pi.loadSkills({ cwd: "/", agentDir: "/", skillPaths: [file], includeDefaults: false });
    return { skill: skills[0]?.name ?? null, template: parses(file) };
  },

  async resources({ home, trusted }) {
    const [manager, options] = managerIn(home, trusted);
    const resolved = await manager.resolve(async () => "skip");
    const loader = new pi.DefaultResourceLoader({ ...options, noExtensions: true, noThemes: true, noContextFiles: true });
    await loader.reload();
    const enabled = (kind) => resolved[kind].filter((each) => each.enabled).map((each) => each.path);
    return {
      skills: loader.getSkills().skills.map((skill) => skill.filePath),
      prompts: loader.getPrompts().prompts.map((prompt) => prompt.filePath),
      themes: enabled("themes"),
      extensions: enabled("extensions"),
    };
  },

  sources({ text, home }) {
    const [manager] = managerIn(home, false);
    const source = manager.parseSource(text);
    const name = manager.getPackageIdentity(text, "user").replace(/^\w+:/, "");
    return { kind: source.type, name, wanted: source.version ?? source.ref ?? null };
  },

  async models({ folder, provider }) {
    const runtime = await pi.ModelRuntime.create({ authPath: `${folder}/auth.json`, modelsPath: `${folder}/models.json` });
    const error = runtime.getError() ?? "";
    const fate = /models\.json/.test(error) ? "file ignored" : error ? "provider dropped" : "loaded";
    const all = runtime.getAllModels?.(provider) ?? runtime.getModels(provider);
    const models = all.map(({ type, id, name }) => [type ?? "chat", id, name]);
    return { fate, error, models };
  },

  // The file that `read` opens, each of which holds its own path, or the one that `write` would write.
  async paths({ home, cwd, tool, spellings }) {
    process.env.HOME = home;
    const opened = async (path) => {
      let written;
      const operations = { mkdir: async () => {}, writeFile: async (file) => (written = file) };
      const made = tool === "read" ? pi.createReadTool(cwd) : pi.createWriteTool(cwd, { operations });
      const result = await made.execute("call", { path, content: "" });
      return written ?? result.content[0].text;
    };
    return Promise.all(spellings.map((path) => opened(path).catch(() => null)));
  },

  settings({ document }) {
    return pi.SettingsManager.migrateSettings(document);
  },

  async keybindings({ document }) {
    return (await load("core/keybindings.js")).migrateKeybindingsConfig(document).config;
  },

  async mcp({ home, trusted }) {
    if (!existsSync(`${root}/dist/extensions/mcp/config.js`)) return {};
    const { loadMcpConfig } = await load("extensions/mcp/config.js");
    const { servers } = loadMcpConfig({ agentDir: `${home}/.pi/agent`, cwd: `${home}/project`, projectTrusted: trusted });
    return Object.fromEntries(servers.map(({ name, config, source }) => [name, [source, config.enabled !== false]]));
  },
};

function parses(file) {
  try {
    return Boolean(pi.parseFrontmatter(readFileSync(file, "utf-8")));
  } catch {
    return false;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const [subject, details] = JSON.parse(line);
  console.log(JSON.stringify(await subjects[subject](details)));
}
