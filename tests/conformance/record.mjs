// Prints the schema of models.json of a release that ships none. Its module builds one, and does not export it.
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const root = process.argv[2];
const source = readFileSync(`${root}/dist/core/model-config.js`, "utf-8");
const copy = `${root}/dist/core/model-schema.js`;
const definitions = source.slice(0, source.indexOf("const validateModelsConfig")).replace(/^import .*"\..*$/gm, "");
writeFileSync(copy, `${definitions}\nexport default ModelsConfigSchema;`);
console.log(JSON.stringify((await import(pathToFileURL(copy).href)).default));
