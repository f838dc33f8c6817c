// Loaded into each Node of the tests. Most of a short run of npm goes into finding and compiling its 600 modules, so
// this remembers where each lies, and the bytecode of the functions that ran. Node's own cache has only the top level.
const script = process.argv[1] ?? "";
if (/\/npm(-cli\.js)?$/.test(script) && process.env.QUICK_NPM_CACHE) speedUp(process.env.QUICK_NPM_CACHE);

function speedUp(folder) {
  const [fs, Module, path, v8, vm] = ["fs", "module", "path", "v8", "vm"].map(require);
  const root = path.resolve(fs.realpathSync(script), "../..");
  const stat = fs.statSync(`${root}/lib/npm.js`, { throwIfNoEntry: false });
  if (!stat || root.startsWith(`${process.env.HOME}/`)) return; // A test's own npm is gone with its home.

  const file = `${folder}/${root.replaceAll("/", "+")}-${stat.ctimeMs}-${v8.cachedDataVersionTag()}`;
  const { places, bytecode } = fs.existsSync(file)
    ? v8.deserialize(fs.readFileSync(file))
    : { places: new Map(), bytecode: new Map() };
  const compiled = new Map();
  const isNpms = (name) => name?.startsWith(`${root}/`);

  const resolve = Module._resolveFilename;
  Module._resolveFilename = function (request, parent, isMain, options) {
    const key = `${parent?.path} ${request}`;
    if (options?.paths || !isNpms(parent?.path)) return resolve.apply(this, arguments);
    const found = places.get(key) ?? resolve.apply(this, arguments);
    if (isNpms(found)) places.set(key, found);
    return found;
  };

  const load = Module._extensions[".js"];
  Module._extensions[".js"] = function (module, name) {
    const source = isNpms(name) && fs.readFileSync(name, "utf8");
    if (!source || /^#!|\bimport\(|^(import|export) /m.test(source)) return load(module, name);
    const code = new vm.Script(Module.wrap(source), { filename: name, cachedData: bytecode.get(name) });
    compiled.set(name, code);
    const required = Object.assign((request) => module.require(request), {
      resolve: (request, options) => Module._resolveFilename(request, module, false, options),
      main: process.mainModule,
      cache: Module._cache,
    });
    code.runInThisContext().call(module.exports, module.exports, required, module, name, module.path);
  };

  process.on("exit", () => {
    if ([...compiled.keys()].every((name) => bytecode.has(name))) return;
    for (const [name, code] of compiled) bytecode.set(name, code.createCachedData());
    try {
      fs.writeFileSync(`${file}.${process.pid}`, v8.serialize({ places, bytecode }));
      fs.renameSync(`${file}.${process.pid}`, file);
    } catch {} // The folder is read-only in a sandbox.
  });
}
