// Preloaded into every Node that a wrapper starts. The one that is about to run pi says where pi is, and ends at once.
const fs = require("node:fs");
const path = require("node:path");

const names = JSON.parse(process.env.RECONCILE_PI_PACKAGES);
const script = fs.existsSync(process.argv[1] ?? "") ? fs.realpathSync(process.argv[1]) : "/";

for (let folder = path.dirname(script); folder !== path.dirname(folder); folder = path.dirname(folder)) {
  const manifest = path.join(folder, "package.json");
  if (fs.existsSync(manifest) && names.includes(JSON.parse(fs.readFileSync(manifest, "utf8")).name)) {
    fs.writeSync(1, `\npi-whereabouts ${JSON.stringify([process.execPath, script])}\n`);
    process.exit(0);
  }
}
